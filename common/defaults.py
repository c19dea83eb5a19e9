"""Every default of the `federated` method. None depends on which data set is used."""

from dataclasses import dataclass, field, fields, is_dataclass
from typing import NamedTuple

# The slope of the leaky rectifier, as in the paper.
LEAK = 0.2


@dataclass(frozen=True)
class CodeSettings:
    # Larger z-scores are clipped, so that a wild value moves a logit no more than a high one.
    score_limit: float = 3.0
    # The spread of a bend beside a value's 1: most effects are nearly straight.
    bend_scale: float = 0.4
    # The step of an empty cell's indicator, under a category's: sites leave cells empty for other reasons.
    gap_scale: float = 1.0
    # A rarer category, or a straighter bend, is scaled as if it had this variance, and so stays small.
    least_variance: float = 0.04


class Hypothesis(NamedTuple):
    """A site's coefficients are `following` times the consensus, plus its own of this variance."""

    probability: float
    following: float
    variance: float


@dataclass(frozen=True)
class PosteriorSettings:
    """`fedcwan bench settings` measures each of these with whole studies left out."""

    # τ²: sites' coefficients differ by about a third of their size.
    site_variance: float = 0.1
    # Their class means also drift where the columns hardly vary, by this many times the mean variance.
    mean_drift: float = 1.0
    # The same for counts and deep features, where another camera or vocabulary moves every column.
    feature_drift: float = 10.0
    # A model is too sure of itself at a new site: even one like the partners follows them only so far.
    following: float = 0.9
    # How far apart a site's classes stand, beside the usual: it may be next to useless, but never dominant.
    strength_limits: tuple[float, float] = (0.1, 2.0)
    # The degrees of freedom of each Student's t: tails so heavy that an odd site loses its weight.
    prior_degrees: float = 4.0
    # The variance of a logit lies in this range, from barely useful columns to classes that never mix.
    scale_limits: tuple[float, float] = (0.1, 1000.0)
    # Keeps the regression of all codes on the shared ones steady where columns nearly repeat each other.
    ridge: float = 0.1
    # How far a covariance within classes is drawn to the target's variances; it bounds what a leak can teach.
    shrinkage: float = 0.2
    # The same where a site sent none, and the target's stands in for it: that is only half believed.
    stand_in_shrinkage: float = 0.5
    # The same for counts and deep features, whose covariance differs far more between sites.
    feature_shrinkage: float = 0.85
    # The variance of a class's log share between sites: an outcome is often twice as common, or half.
    intercept_variance: float = 0.5
    # Each step from "like the partners" to "unlike them" is this many times less probable than the last,
    step_odds: float = 6.0
    # and has this many times the variance.
    step_variance: float = 5.0
    # Alone, a component's prior variance is this power of its own: classes are often why columns vary.
    component_power: float = 0.75
    # The probability that a site has nothing in common with the others.
    unrelated_probability: float = 0.03

    @property
    def unrelated(self) -> list[Hypothesis]:
        """For a site on its own, whose scale is not known."""
        return [Hypothesis(self.step_odds**-step, 0.0, self.step_variance**step) for step in range(4)]

    @property
    def hypotheses(self) -> list[Hypothesis]:
        related = [
            Hypothesis(
                self.step_odds**-step,
                self.following * (1 - step / 4),
                self.site_variance * self.step_variance**step,
            )
            for step in range(3)
        ]
        rare = self.unrelated_probability
        return related + [own._replace(probability=rare * own.probability) for own in self.unrelated]


@dataclass(frozen=True)
class VettingSettings:
    # The prior probability of each kind of fault. Only a Bayes factor over its inverse accuses a partner.
    fault_probability: float = 0.02
    # The Bayes factor that settles an even question: signal or none, this side or that.
    decisive_odds: float = 4.0
    # The z-score, passed by chance once in 400, from which a site's skill or its class geometry is real.
    significant_score: float = 2.8
    # With fewer rows, a test of a class's signal or of held-out labels proves little.
    few_rows: int = 30
    # The slope of one site's correlations on another's is about this, for columns that mean the same,
    correlation_slope: float = 0.8
    # give or take this part of it.
    correlation_spread: float = 0.5
    # Two populations' correlations also differ by this much, whatever their size.
    correlation_noise: float = 0.1
    # A copy's means differ from its original's by under this part of the sampling variance,
    copy_distance: float = 0.25
    # and by less than two samples' would with this probability.
    copy_chance: float = 1e-5
    # With fewer classes, a scrambled class geometry too often agrees by luck, and a sound one disagrees.
    geometry_classes: int = 20
    # A class that seems to have less than this part of an even share, and no label, is likely not there.
    absent_share: float = 0.1
    # Class shares and geometry teach about this part of what shared columns do.
    unshared_trust: float = 0.2


@dataclass(frozen=True)
class BridgeSettings:
    """`fedcwan bench rounds` measures what the bridge adds, and its second round."""

    # The rules of a bridge: more would fit more, but their covariance grows with the square.
    width: int = 256
    # A few inputs need fewer, and many would spread them too thin.
    units_per_input: int = 48
    most_inputs: int = 48
    # A small site measures few units, and the linear ones must leave room for rules.
    rows_per_input: int = 20
    # A threshold's usual slope on the scale of ranks: it rises over about a third of the rows.
    steepness: float = 12.0
    # The next bridge keeps this part of the rules, and moves the others' thresholds by this much in rank.
    kept_share: float = 0.2
    jitter: float = 0.05
    # Beyond so many rows, a site's error is that of differing from the others.
    exact_rows: int = 20_000
    private_rows: int = 200_000
    # Once so many sites with so many rows measure the bridge, more would only cost time.
    enough_sites: int = 10
    enough_rows: int = 10_000
    # The prior probability that linear codes miss anything that matters.
    probability: float = 0.02
    # The variance of a logit that they miss lies in this range.
    scale_limits: tuple[float, float] = (0.03, 30.0)
    # How firmly a rule's prior variance holds to the common one: loosely, since few rules matter.
    degrees: float = 0.2
    # How far a new site follows before any has been left out, and the precision of that.
    first_slope: float = 0.9
    slope_precision: float = 4.0
    # The linear units' estimate of a site's noise holds as firmly as this many measurements.
    noise_degrees: float = 8.0
    # A site is never believed to have less than this part of that noise.
    least_dispersion: float = 0.2
    # Keeps the regression on the linear units steady.
    ridge: float = 0.001
    # Noise in every direction, beside the mean variance: with a site's own covariance, and with the target's.
    floor: float = 0.003
    stand_in_floor: float = 0.2
    # The target's covariance errs by its own sampling, and by being another population's.
    stand_in_error: float = 0.3
    shift: float = 5.0


@dataclass(frozen=True)
class BlendSettings:
    # Enough to hold every label out once, and few enough to be quick.
    folds: int = 3
    # Propagation harms classes that overlap. Its share rises from 0 to 1 between these separations.
    separations: tuple[float, float] = (0.5, 0.9)
    # Without partners to show the separation, it rises between these skills on held-out labels.
    held_out_skills: tuple[float, float] = (0.2, 0.6)
    # A class with less than this part of an even share keeps it, whatever the graph makes of it.
    rare_share: float = 0.4
    # The spread of the propagated logits, which have no scale of their own, before any label is held out.
    graph_spread: float = 1.3
    # How far, in logarithms, held-out labels may move the blend's temperature.
    scale_spread: float = 0.6
    # The first shares of the blend hold as firmly as this many labels, so an expert joins only on evidence.
    prior_labels: float = 4.0
    # A forest is slow to apply, so an opinion with less of the blend than this is left out.
    least_share: float = 0.03
    # Trees, and a regression on all raw columns, stand no chance with fewer labels a class.
    expert_labels: int = 40
    # That regression's prior variance of a logit: it serves where classes stand well apart.
    expert_variance: float = 30.0
    # With fewer columns, the posterior finds the useful ones as well as a sparse discriminant does.
    sparse_columns: int = 30
    # The ridge of the regression that stands in for the graph on new rows, whose inputs have unit length.
    student_ridge: float = 0.2


@dataclass(frozen=True)
class PropagationWeights:
    """`fedcwan bench propagation` fits all but the last, and measures what each mechanism adds."""

    # Links of each row: enough to outvote a wrong one, and few enough to stay within its class.
    neighbours: int = 30
    # A hub is near to everything, so this much of its mean cosine is taken off when rows choose links.
    hub_discount: float = 1.0
    # Components along which neighbours agree carry the classes, and grow by exp(this * autocorrelation).
    stretch: float = 2.0
    # Shrinks components of more than the mean variance, or the few largest would decide every distance.
    whitening: float = 2.0
    # Averaging rows over the graph takes noise out of the few that are labelled.
    smoothing_steps: int = 2
    # Keeps the kernel regression from following one odd labelled row.
    kernel_ridge: float = 0.1
    # Partners' class similarities, where the labels fully bear them out, count as this many labels a class.
    similarity_labels: float = 40.0
    # The shared columns' logits count as much as the square of this many labels of a class.
    prior_weight: float = 10.0
    # How far a class that looks large is favoured: labels are often picked by class, but other rows are not.
    size_weight: float = 4.0
    # The inverse temperature of the first soft labels; too sharp, and early errors stay.
    first_weight: float = 2.0
    # Passes of self-training, each from the soft labels of the last.
    passes: int = 3
    # In a pass, the weight of the labels and the prior, which keep it from drifting.
    evidence_weight: float = 0.25
    # In a pass, the weight of the neighbours' soft labels, which follow classes of any shape.
    neighbour_weight: float = 4.0
    # In the first pass, the weight of a regression on all rows, which sees more than the few labelled ones.
    refit_weight: float = 2.0
    # Its factor from pass to pass, since it hears more and more of its own echo.
    refit_decay: float = 0.5
    # The kernel solve is cubic, so it takes at most this many labels; the passes use them all.
    kernel_rows: int = 1000


@dataclass(frozen=True)
class PrivacySettings:
    """How a private site divides its budget. None of these but the first two touches the guarantee."""

    epsilon: float = 4.0
    delta: float = 1e-6
    # Of the budget: for the class counts, at most for the first histograms, and for the covariance.
    count_share: float = 0.05
    histogram_share: float = 0.18
    covariance_share: float = 0.2
    # A histogram needs no less noise than this part of the rows, so a large site spends less on it.
    histogram_noise: float = 0.02
    # The z-scores from which rows are believed to be in a bin of the grid, on a single value, or in a class.
    grid_score: float = 3.0
    single_score: float = 1.0
    count_score: float = 2.0
    # A bin with more than this part of a column's rows is split.
    crowded_share: float = 0.15
    # Rows are shortened to this many times their usual length: a longer bound means more noise.
    row_length: float = 1.1
    # The rounds get this part of what the histograms leave, at a site of so many rows,
    bridge_share: float = 0.5
    bridge_rows: int = 600
    # if the noise in its class means then stays under this part of their sampling variance.
    bridge_noise: float = 0.3
    # With more noise than this in each entry, a covariance tells less than the target's own.
    covariance_noise: float = 0.1
    # The variance by which sites' class means differ anyway; less noise than that costs little.
    site_error: float = 0.02
    # Where more than this part of a site's error is privacy noise, the audit names that as the reason.
    noisy_share: float = 0.5
    # Private sites that settle less of the prior variance teach less than the target's own clusters do.
    least_settled: float = 0.4


@dataclass(frozen=True)
class Defaults:
    # Disclosure
    privacy: PrivacySettings = field(default_factory=PrivacySettings)
    min_rows: int = 5
    # Preparation
    feature_power: float = 0.375
    components: int = 256
    source_components: int = 64
    # The posterior is cubic in the codes. Past this many it works on principal components,
    exact_codes: int = 1000
    # of which the shared columns give this many. Of sparse ones, those that vary most are used.
    shared_components: int = 128
    sparse_codes: int = 4096
    # Larger sites fit their scales, their graph and their experts on samples of these sizes.
    preparation_rows: int = 20_000
    target_rows: int = 10_000
    expert_rows: int = 100_000
    # Teacher and evidence
    codes: CodeSettings = field(default_factory=CodeSettings)
    posterior: PosteriorSettings = field(default_factory=PosteriorSettings)
    vetting: VettingSettings = field(default_factory=VettingSettings)
    bridge: BridgeSettings = field(default_factory=BridgeSettings)
    blend: BlendSettings = field(default_factory=BlendSettings)
    propagation: PropagationWeights = field(default_factory=PropagationWeights)
    # Networks
    hidden_width: int = 128
    embedding_width: int = 64
    discriminator_width: int = 32
    # Training
    rounds: int = 2
    source_steps: int = 12
    server_steps: int = 15
    batch_rows: int = 512
    stand_in_points: int = 8
    synthetic_rows: int = 16
    learning_rate: float = 0.01
    adversarial_strength: float = 0.03
    weight_penalty: float = 0.004
    teacher_strength: float = 3.0

    def scalars(self) -> dict[str, float]:
        values = {setting.name: getattr(self, setting.name) for setting in fields(self)}
        return {name: value for name, value in values.items() if not is_dataclass(value)}


DEFAULTS = Defaults()
