"""What the pages share. This is the only part of the package that imports Streamlit."""
