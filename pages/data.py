import streamlit as st

from fairrec.base import InputError
from fairrec.charts import groups
from fairrec.hosting import intake, web
from fairrec.text import markdown
from fairrec.ui import files, grouping, inbox, logs, reading, session, upload, waiting, widgets

visit = session.visit()
upload.uploader()

if visit.guest:
    st.info("Only this audit's owner sees its files and changes its groups. Upload your own above.")
    result = waiting.result()
    st.text(result.headline)
    if result.level and len(result.groups):
        widgets.chart(
            lambda: groups.sizes(result.groups, result.attribute, str(result.level)), "sizes"
        )
    widgets.bullets(result.notes)
    st.stop()

inbox.header("Files" if visit.saved else "The demo's files")
if not visit.saved:
    st.caption(
        "Synthetic, with planted biases by year, gender, studio, and age with region. The scan "
        "finds them all, and none in the ratings without bias."
    )
question = st.container()  # Above the files, where it is seen.
files.cards()
filled = dataset = None
try:
    with st.spinner("Reading…"):
        filled, dataset = web.service().dataset(visit)
except InputError as error:
    with question:
        reading.problem(error)
try:
    reading.meaning(filled, dataset)
except InputError as error:
    reading.problem(error)
    dataset = None

if dataset is not None:
    with st.expander(f"{logs.contents(dataset)}: what was matched, merged and assumed"):
        widgets.bullets([*map(str, dataset.notes)])
    if (
        not visit.spec.attribute
        and (first := intake.first_audit(visit.spec, dataset)) != visit.spec
    ):
        inbox.follow(first)
    with question:
        logs.offers(dataset)

    inbox.header("Groups")
    controls, chart = st.columns(2, gap="large")
    try:
        with controls:
            grouping.choose(dataset)
        with chart:
            grouping.sizes(dataset)
        if obstacle := reading.obstacle():
            st.warning(markdown(obstacle))
        if st.button(
            "Run the audit", type="primary", icon=":material/play_arrow:", disabled=bool(obstacle)
        ):
            first_page = "overview" if visit.spec.attribute else "scan"
            st.switch_page(st.session_state.pages[first_page], query_params=visit.address)
    except InputError as error:
        chart.error(markdown(error), icon=":material/error:")
reading.as_toml()
