"""What a shared server needs: saved audits, links, rights and a job queue. No Streamlit here."""
