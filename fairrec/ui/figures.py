"""A chart's figure, styled for the dashboard in either theme.

Streamlit hands each figure to Plotly twice, and Plotly draws it again if it has a template, which
is how Streamlit's own theme is applied. So these have none. Their colours suit light and dark
alike, and `style.css` gives their text the colour of the page's.
"""

from plotly.graph_objects import Figure

from fairrec.charts.chart import NEUTRAL, Plot

CONFIG = {"displaylogo": False, "modeBarButtons": [["toImage", "resetScale2d"]]}

_CLEAR, _FAINT = "rgba(0,0,0,0)", "rgba(138,143,152,0.2)"
_FONT = {"family": '"Source Sans", sans-serif', "size": 12, "color": "#31333F"}
_LAYOUT = {
    # These two also make the second figure equal to the first: in its width, and in its data.
    "autosize": True,
    "datarevision": 1,
    "font": _FONT,
    "hoverlabel": {"namelength": -1, "bgcolor": "white", "bordercolor": NEUTRAL, "font": _FONT},
    "paper_bgcolor": "white",  # for a saved picture: the page shows through it
    "plot_bgcolor": _CLEAR,
    "modebar": {"bgcolor": _CLEAR, "color": NEUTRAL, "activecolor": NEUTRAL},
}
_AXIS = {"gridcolor": _FAINT, "zerolinecolor": NEUTRAL, "ticks": "", "ticklabelstandoff": 6}


def themed(plot: Plot) -> Figure:
    layout = plot["layout"] | _LAYOUT
    layout["legend"] = layout["legend"] | {"bgcolor": _CLEAR}
    for name in layout:
        if name.startswith(("xaxis", "yaxis")):
            layout[name] = _AXIS | {"showgrid": name.startswith("y")} | layout[name]
    figure = Figure({"data": plot["data"], "layout": layout}, _validate=False)
    figure.layout.template = None
    return figure
