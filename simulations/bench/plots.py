"""Draws figures 5 to 9 from the series that the `figures` experiment saves."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

Draw = Callable[[dict[str, Any]], Figure]


def _panels(rows: int, columns: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure((width, height), dpi=90, layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False).flat)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _with_errors(panel: Axes, points: Sequence[Sequence[Any]], label: str = "") -> None:
    """A point is its setting, a mean and a standard error. Settings are evenly spaced."""
    settings, means, errors = zip(*points, strict=True)
    places = range(len(settings))
    panel.errorbar(places, means, [error or 0 for error in errors], marker="o", capsize=3, label=label)
    panel.set_xticks(places, map(str, settings))
    panel.set_ylabel("Accuracy, %")


def embeddings(series: dict[str, Any]) -> Figure:
    figure, panels = _panels(3, 3, 9, 9)
    classes, roles = np.array(series["classes"]), np.array(series["roles"])
    palette = colormaps["tab20"](range(20)).tolist() + colormaps["tab20b"](range(20)).tolist()
    colours = np.array(palette)[classes % len(palette)]
    sources = [role for role in dict.fromkeys(series["roles"]) if not role.startswith("target, ")]
    markers: dict[str, Any] = dict(
        zip([*sources, "target, unlabelled", "target, labelled"], "s^o*", strict=True)
    )
    for panel, (title, (start, points)) in zip(panels, series["panels"].items(), strict=True):
        span = slice(start, start + len(points))
        for role, marker in markers.items():
            own = roles[span] == role
            size, edge = (45, 0.4) if marker == "*" else (6, 0)
            x, y = np.array(points)[own].T
            panel.scatter(x, y, size, colours[span][own], marker=marker, lw=edge, ec="black")
        panel.set_title(title)
        panel.set_axis_off()
    handles = [Line2D([], [], color="grey", marker=marker, linestyle="") for marker in markers.values()]
    figure.legend(
        handles, markers, loc="outside lower center", ncols=4, frameon=False, title="Colour is class"
    )
    return figure


def weights(series: dict[str, Any]) -> Figure:
    figure, panels = _panels(1, 3, 10, 3.2)
    titles = {"weights": "Weight", "source_accuracies": "Accuracy, %", "divergences": "Divergence δ"}
    for panel, (key, title) in zip(panels, titles.items(), strict=True):
        panel.plot(series[key], label=series["sources"])
        panel.set(xlabel="Step", ylabel=title)
    panels[1].plot(series["accuracies"], label="target, unlabelled")
    figure.legend(*panels[1].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return figure


def sensitivity(series: dict[str, Any]) -> Figure:
    figure, panels = _panels(2, 2, 8, 5.5)
    for panel, (name, by_task) in zip(panels, series["grids"].items(), strict=False):
        for task, points in by_task.items():
            _with_errors(panel, points, task)
        panel.set_xlabel(name)
        if panel is not panels[0]:
            panel.sharey(panels[0])
    panels[0].autoscale()
    for task, errors in series["errors"].items():
        panels[-1].plot(errors, label=task)
    panels[-1].set(xlabel="Step", ylabel="Test error, %")
    panels[-1].legend(frameon=False)
    return figure


def noise(series: dict[str, Any]) -> Figure:
    figure, panels = _panels(1, len(series), 7, 3)
    for panel, (task, by_source) in zip(panels, series.items(), strict=True):
        trials = np.array(list(by_source.values()))
        panel.plot(list(by_source), trials, color="lightgrey", linewidth=1)
        panel.plot(list(by_source), trials.mean(axis=1), "o")
        panel.set(title=task, ylabel="Weight at the last step")
        panel.margins(x=0.2)
    figure.supxlabel("Dots are means, and each line is one trial.", fontsize="medium")
    return figure


def many_sources(series: dict[str, Any]) -> Figure:
    figure, (panel,) = _panels(1, 1, 4.5, 3)
    _with_errors(panel, series["accuracies"])
    panel.set_xlabel("Number of sources")
    return figure
