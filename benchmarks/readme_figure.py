"""The README's picture: three patients of the PBC study, with few, some and many visits.

python benchmarks/readme_figure.py
"""

from pathlib import Path

from matplotlib.figure import Figure

import bayesfda as bf

VISITS = (2, 7, 14)
PICTURE = Path(__file__).parents[1] / "docs" / "figures" / "pbc.png"


def main() -> None:
    names = {"time": "Years", "value": "Log bilirubin"}
    fit = bf.fit(bf.read(bf.datasets.pbc().rename(columns=names), **names))
    # Of the patients seen so many times, the one whose first score is the median.
    level = fit.scores().mean.sel(component=1).to_series()
    figure = Figure((10, 3), layout="constrained")
    for ax, count in zip(figure.subplots(1, len(VISITS), sharey=True), VISITS, strict=True):
        alike = level[fit.visits.counts == count].sort_values()
        patient = alike.index[len(alike) // 2]
        bf.plot.trajectories(fit, subjects=patient, ax=ax)
        ax.set_title(f"Patient {patient}, seen {count} times", loc="left")
        ax.get_legend().set_visible(count == VISITS[-1])
        ax.label_outer()
    figure.savefig(PICTURE, dpi=140)


if __name__ == "__main__":
    main()
