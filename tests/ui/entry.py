"""AppTest cannot run an `st.App`, so this script calls its `main`."""

from app import main

main()
