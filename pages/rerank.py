import streamlit as st

from fairrec import text
from fairrec.audit.logs import NO_STEPS
from fairrec.steps import STEPS
from fairrec.ui import rerankers, rows, session, shipping, systems, waiting, widgets

AS_IT_IS = "none"

result = waiting.result()
about = st.empty()
controls = st.container(horizontal=True, vertical_alignment="bottom", gap="small")
with controls:
    name = widgets.view("System", list(result.summaries), "rerank", result.main_system, width=200)
before, guest = systems.current()[name], session.visit().guest
if (reading := result.spec.data.reading.get(before.file or "")) and reading.log and before.lists:
    st.info(NO_STEPS)
    st.stop()
offered, applied = rerankers.suited(result, name, before), {step.kind for step in before.steps}
if twice := [f"“{STEPS[kind].title}”" for kind in offered if kind in applied]:
    st.info(
        text.markdown(
            f"“{name}” already has {' and '.join(twice)}, so that is not applied again. "
            "To try another setting of it, choose the system without it."
        )
    )
kinds = [kind for kind in offered if kind not in applied]
if before.file and before.steps and not guest:  # it can be shipped as it is
    kinds.insert(0, AS_IT_IS)
if not kinds:
    st.stop()

with controls:
    titles = {AS_IT_IS: "No further step"} | {kind: step.title for kind, step in STEPS.items()}
    kind = widgets.view("Reranker", kinds, "step", format_func=titles.get, width=270)
if kind == AS_IT_IS:
    about.caption(text.markdown(before.describe()))
    shipping.section(name, name, None)
    st.stop()
more = "" if result.level else " To balance or align groups, choose an attribute on the Data page."
about.caption(f"Try a step after a system, and see what it costs. {rerankers.ABOUT[kind]}{more}")
if (choice := rerankers.choose(result, name, kind, controls)) is None:
    st.stop()
frontier, step = choice.frontier, choice.step
after = before.then(step) if step else before

if listed := "listed" in frontier.summaries[step].people:
    rerankers.cards(choice)
widgets.bullets(rerankers.remarks(result, name, choice))
rerankers.pictures(result, name, choice)

kept = systems.name_of(after)
title = kept or f"{name} + {choice.words}"
with st.container(horizontal=True, vertical_alignment="center"):
    if st.button("Add to the audit", icon=":material/add:", disabled=bool(kept)) and not kept:
        st.query_params["rerank"] = name  # the new audit may have another main system
        systems.add(title, after)
    if listed and not guest:
        rows.lists_csv("Reranked lists", {title: after}, "reranked.csv")
    if kept and step:
        st.markdown(f":green[:material/check: In the audit as “{text.markdown(kept)}”]")
shipping.section(name, title, step)
if listed and not guest:
    st.subheader("One user's list", anchor=False)
    rows.one_user(name, {"Before": before, "After": after})
