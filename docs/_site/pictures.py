"""Draw the pictures in docs/pictures: `python -m docs._site.pictures`."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.ticker import PercentFormatter, StrMethodFormatter
from PIL import Image

import oocopula as oo

FOLDER = Path(__file__).parents[1] / "pictures"
BLUE, ORANGE, GREEN, GREY = "#1f6fb2", "#d95f02", "#1b9e77", "#9a9a9a"
PILOTS = 25  # behind each median or mean


def race() -> Any:
    """One selection among the candidates of `example_pilot`."""
    proxy, outcome = oo.example_pilot(1000, seed=4)
    picks = np.argsort(proxy)[:3]
    figure, ax = pyplot.subplots(figsize=(7, 2.7))
    ax.loglog(proxy, outcome, ".", color=GREY, markersize=3)
    ax.plot(proxy[picks], outcome[picks], "o", color=ORANGE)
    ax.axhspan(0.2, 1, color=GREEN, alpha=0.15, linewidth=0)
    ax.text(0.98, 0.07, "good", color=GREEN, weight="bold", ha="right", transform=ax.transAxes)
    ax.text(0.12, 7, "Score 1,000 candidates.", color="0.35")
    ax.annotate(
        "Test the 3 best-scored.\nIs one of them good?",
        (proxy[picks[0]], outcome[picks[0]]),
        (0.12, 2.7),
        color=ORANGE,
        arrowprops={"arrowstyle": "->", "color": ORANGE, "shrinkB": 6},
    )
    ax.set(xlabel="cheap score (lower is better)", ylabel="real outcome")
    ax.set(xlim=(0.11, 25), ylim=(0.3, 11))
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    return figure


def _copulas() -> dict[str, tuple[oo.Copula, str]]:
    families = (oo.Clayton, GREEN), (oo.Gaussian, BLUE), (oo.Frank, ORANGE)
    return {family.__name__: (family.from_tau(0.5), colour) for family, colour in families}


def copulas() -> Any:
    """Three copulas with one rank correlation."""
    figure, panels = pyplot.subplots(1, 3, figsize=(7, 2.6), sharey=True)
    for ax, (name, (copula, colour)) in zip(panels, _copulas().items(), strict=True):
        ax.plot(*copula.sample(2000, seed=0).T, ".", color=colour, markersize=2)
        ax.set(title=name, xlabel="quantile of the proxy", xlim=(0, 1), ylim=(0, 1))
        ax.set(xticks=[0, 0.5, 1], yticks=[0, 0.5, 1])
    panels[0].set_ylabel("quantile of the outcome")
    return figure


def growth() -> Any:
    """What scoring more candidates buys under each of those copulas."""
    n = np.unique(np.geomspace(3, 1e6, 80).astype(int))
    figure, ax = pyplot.subplots(figsize=(7, 3))
    for name, (copula, colour) in _copulas().items():
        ax.semilogx(n, oo.success_probability(n, 3, 0.01, copula), color=colour, label=name)
    ax.axhline(oo.general_bounds(1000, 3, 0.01)[0], color=GREY, ls="--", label="no proxy")
    ax.set(xlabel="candidates scored, n", ylabel="success probability, p")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="upper left", frameon=False)
    return figure


def pilots() -> Any:
    """What a designed and a uniform pilot certify, for the best 3 of 1,000."""
    question: dict[str, Any] = {"threshold": 1, "n": 1000, "m": 3}
    few, many = [10, 20, 40, 100, 200], [10, 100, 300, 1000, 3000, 10_000, 30_000, 100_000]
    designed, uniform = [], []
    for seed in range(PILOTS):
        proxy, outcome = oo.example_pilot(200_000, seed)
        runs = [oo.run_pilot(proxy, outcome.item, tests=t, seed=seed, **question) for t in few]
        designed.append([run.probability for run in runs])
        uniform.append([oo.certify(proxy[:t], outcome[:t], **question).probability for t in many])
    figure, ax = pyplot.subplots(figsize=(7, 3))
    truth = oo.success_probability(1000, 3, 0.1, oo.Gaussian.from_noise(1))
    ax.axhline(truth, color=GREY, linestyle="--", label="the true p")
    ax.semilogx(few, np.median(designed, axis=0), "o-", color=BLUE, label="designed pilot")
    ax.semilogx(many, np.median(uniform, axis=0), "o-", color=ORANGE, label="uniform pilot")
    ax.set(xlabel="real tests in the pilot", ylabel="certified lower bound on p")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="lower right", frameon=False)
    return figure


def screening() -> Any:
    """A screen beside the top of each of its scores, as means over libraries."""
    ours, tops, tests = [], [], np.arange(1, 101)
    for seed in range(PILOTS):
        scores, outcomes = oo.example_pilot(5000, seed, scores=5)
        ours.append(outcomes[oo.screen(scores, outcomes.item, tests=100, seed=seed).tested] <= 0.7)
        tops.append(outcomes[np.argsort(scores * [1, 1, -1, 1, 1], axis=0)[:100]] <= 0.7)
    figure, ax = pyplot.subplots(figsize=(7, 3))
    ax.plot(tests, np.mean(ours, axis=0).cumsum(), color=BLUE, label="a screen")
    lines = ax.plot(tests, np.mean(tops, axis=0).cumsum(axis=0), color=GREY)
    lines[0].set_label("the top of each score")
    ax.set(xlabel="real tests, among 5,000 simulated candidates", ylabel="hits found")
    ax.legend(loc="upper left", frameon=False)
    return figure


def best_of_n() -> Any:
    """The curve of an exploited reward model, as in the example of estimates.md."""
    rng = np.random.default_rng(0)
    prompt = np.arange(1000).repeat(256)
    quality = rng.normal(size=prompt.size) + rng.normal(size=1000)[prompt]
    reward = quality + 0.6 * rng.standard_t(2, prompt.size)
    sizes = 2 ** np.arange(9)
    curve: Any = oo.estimate(reward, quality > 1, n=sizes, groups=prompt, higher_is_better=True)
    return curve.plot(pyplot.subplots(figsize=(7, 3))[1]).figure


def best_outcome() -> Any:
    """The best outcome of 3 picks among 50, from `example_pilot`."""
    best = oo.best_outcome(*oo.example_pilot(2000), n=50, m=3)
    return best.plot(pyplot.subplots(figsize=(7, 3))[1]).figure


if __name__ == "__main__":
    pyplot.rc("axes.spines", top=False, right=False)
    pyplot.rc("figure.constrained_layout", use=True)
    for draw in race, copulas, growth, pilots, screening, best_of_n, best_outcome:
        content = io.BytesIO()
        draw().savefig(content, dpi=110)
        palette = Image.open(content).convert("RGB").quantize(128)  # a third of the size
        palette.save(FOLDER / f"{draw.__name__.replace('_', '-')}.png", optimize=True)
