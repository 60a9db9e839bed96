"""A method is a learner with a policy."""

import inspect
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any

from banditmeta import baselines as b
from banditmeta._support.checks import check_choice, check_integer, check_number
from banditmeta._support.optional import declared, shortcut
from banditmeta.environments.lists import SINGLE, Lists
from banditmeta.learners import (
    Auto,
    EigenWeighting,
    EmpiricalBayes,
    GroupLasso,
    ItemMean,
    Learner,
    Moments,
    NoTransfer,
    Pooled,
    Popularity,
    TraceNorm,
)
from banditmeta.learners.interface import LearnerExtras
from banditmeta.model.prior import Prior
from banditmeta.policies import (
    BayesGreedy,
    BayesUCB,
    Greedy,
    Hedged,
    InformationDirected,
    LinUCB,
    OptimalDesign,
    Policy,
    SharingPolicy,
    Uniform,
)
from banditmeta.policies.interface import PolicyExtras
from banditmeta.simulation.outcomes import MismatchError

SEEN_BEFORE = "its prior must not have been fitted on these rows, nor updated with them, or it looks better than it is"


@dataclass(frozen=True)
class Oracle:
    """In place of a learner: the environment's true prior.

    Examples
    --------
    >>> told = bm.Method("told", Oracle(), bm.LinTS())
    >>> bm.compare(bm.Gaussian(dim=5, new_tasks=10), [told], repeats=1, progress=False).summary()["told"].item()
    'the true prior'
    """


@dataclass(frozen=True)
class Method:
    """A named learner with a policy.

    The learner may return any object that the policy takes. A fitted `Prior` may stand in the learner's place.
    With neither, the policy starts from w ~ N(0, I/d) and a noise of 1. The name seeds the policy's draws.

    Parameters
    ----------
    growth : float
        Without past logs, refit whenever the tasks, rounds or rows have grown by this ratio; at 1, after each.
    fewest_tasks : int, optional
        Call the learner from this many tasks on. By default 10, or what the learner says.

    Examples
    --------
    >>> mine = Method("mine", bm.TraceNorm(), bm.LinTS())
    >>> bm.compare(bm.Gaussian(dim=5, new_tasks=10), [mine], repeats=1, progress=False).methods
    ['mine']
    """

    name: str
    learner: Learner | Prior | Oracle | None
    policy: Policy | SharingPolicy
    _: KW_ONLY
    growth: float = 1.25
    fewest_tasks: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip() or not self.name.isprintable():
            raise ValueError(f"a method's name must be one line of text, not {self.name!r}")
        if self.learner is not None and not isinstance(self.learner, Oracle | Prior):
            check_part("learner", self.learner, "fit")
        check_part("policy", self.policy, "start", "start_population")
        if not isinstance(self.learner, Oracle | Prior | None):
            self.check_pair(_annotated(self.learner.fit, -1))
        check_number("growth", self.growth, 1)
        check_integer("fewest_tasks", self.fewest_tasks, 1, optional=True)

    def check_pair(self, returned: type | None) -> None:
        """Refuse a learner that returns this type, if the policy's annotation asks for another."""
        taken = self.takes
        if returned and taken and not issubclass(returned, taken):
            raise MismatchError(
                f"{self.name}: the learner {type(self.learner).__name__} returns a {returned.__name__}, and the policy "
                f"{type(self.policy).__name__} takes a {taken.__name__}"
            )

    @property
    def takes(self) -> type | None:
        """The type that the policy starts from, if it says so."""
        return _annotated(declared(PolicyExtras, self.policy).start_population or self.policy.start, 0)  # type: ignore[union-attr]

    @property
    def takes_a_prior(self) -> bool | None:
        """Whether its policy can start from a `Prior`. None if no annotation of it or of its learner tells."""
        kind = self.takes or _annotated(getattr(self.learner, "fit", None), -1)
        return None if kind is None else issubclass(Prior, kind)

    def refusal(self, protocol: str, *, ball: bool = False, lists: Lists = SINGLE) -> str | None:
        """Why it cannot play a protocol, or take a "delay" or a "batch", on listed arms or on a `Ball`."""
        refuses = declared(PolicyExtras, self.policy).refuses
        if isinstance(refuses, list | tuple | set):
            refuses = dict.fromkeys(map(str, refuses), f"its policy refuses {protocol!r}")
        own = refuses.get(protocol) if isinstance(refuses, Mapping) else None
        return self.refusal_of_offer(ball=ball, lists=lists) or own

    def refusal_of_offer(self, *, ball: bool, lists: Lists) -> str | None:
        extras = declared(PolicyExtras, self.policy)
        if lists.feedback not in extras.feedbacks:
            return f"it learns only from feedback={' or '.join(map(json.dumps, extras.feedbacks))}"
        if lists.slots > (extras.most_slots or lists.slots):
            return f"its lists have at most {extras.most_slots} slots"
        if ball and not extras.plays_ball:
            return "it chooses among listed arms, and the offer is a Ball; a policy of vectors sets plays_ball = True"
        return None if ball or extras.plays_arms else 'it plays only on a Ball (arm_law="ball")'

    @property
    def is_briefed(self) -> bool:
        return bool(declared(LearnerExtras, self.learner).is_briefing)

    @property
    def needs_items(self) -> bool:
        return bool(declared(LearnerExtras, self.learner).needs_items)

    @property
    def takes_truth(self) -> bool:
        """Whether it is briefed from the true prior, where there is one."""
        return self.is_briefed and bool(shortcut(self.learner, "takes_truth", "fit", "refit"))

    def told(self, *, knows_truth: bool) -> str:
        """What it knows beforehand that other methods must learn."""
        asks = declared(PolicyExtras, self.policy).asks
        if isinstance(self.learner, Oracle):
            return f"true {', '.join(asks)}" if asks else "the true prior"
        if isinstance(self.learner, Prior):
            return "a prior that was fitted beforehand"
        is_told = asks and self.is_briefed
        return f"{'true' if knows_truth else 'fitted'} {', '.join(asks)}" if is_told else ""

    @property
    def reads_logs(self) -> bool:
        return (
            not isinstance(self.learner, Oracle | Prior | None)
            or declared(PolicyExtras, self.policy).start_population is not None
        )


def _annotated(function: Any, place: int) -> type | None:
    """The plain class with which a function's first parameter, or at −1 its result, is annotated."""
    with suppress(Exception):  # An annotation may be any text.
        signature = inspect.signature(function, eval_str=True)
        kind = [*(p.annotation for p in signature.parameters.values()), signature.return_annotation][place]
        if isinstance(kind, type) and kind not in (signature.empty, Any, object):
            issubclass(Prior, kind)  # A protocol, or a generic type, may refuse the test.
            return kind
    return None


def check_part(kind: str, part: object, *methods: str) -> None:
    if isinstance(part, type):
        raise ValueError(f"the {kind} must be an instance: write {part.__name__}(), not {part.__name__}")
    if not any(callable(getattr(part, method, None)) for method in methods):
        raise ValueError(f"{type(part).__name__} cannot be the {kind}: it has no `{'` or `'.join(methods)}` method")


METHODS = {
    method.name: method
    for method in (
        Method("random", None, Uniform()),
        Method("popularity", Popularity(), BayesGreedy()),
        Method("item-mean", ItemMean(), BayesGreedy()),
        Method("no-transfer", NoTransfer(), LinUCB(alpha="auto")),
        Method("no-transfer-greedy", NoTransfer(), Greedy()),
        Method("pooled", Pooled(), BayesGreedy()),
        Method("trace-norm", TraceNorm(), Greedy()),
        Method("trace-norm-bayes", TraceNorm(centre=True), BayesGreedy()),
        Method("moments", Moments("squares"), Greedy()),
        Method("moments-bayes", Moments("squares", centre=True), BayesGreedy()),
        Method("pair-moments", Moments("pairs"), Greedy()),
        Method("eigen-weighting", EigenWeighting(), BayesGreedy()),
        Method("empirical-bayes", EmpiricalBayes(), LinUCB()),
        Method("hedged", EmpiricalBayes(), Hedged()),
        Method("auto", Auto(), Hedged()),
        Method("oracle-greedy", Oracle(), Greedy()),
        Method("oracle", Oracle(), LinUCB(alpha="auto")),
    )
}


#: They run by name, or all as "published". None stands for a fact that they are told.
PUBLISHED = {
    name: Method(name, b.Briefing(), policy)
    for name, policy in {
        "oful": b.OFUL(),
        "biased-oful": b.BiasedOFUL(),
        "trace-norm-bandit": b.TraceNormBandit(),
        "mlin-greedy": b.MLinGreedy(),
        "altgd-min": b.AltGDMin(),
        "club": b.CLUB(),
        "meta-ts": b.MetaTS(None, None, None),
        "ada-ts": b.AdaTS(None, None, None),
        "hier-ts": b.HierTS(None, None, None),
        "mtts": b.MTTS(None, None, None),
    }.items()
} | {"mix-ts": Method("mix-ts", b.MixtureBriefing(), b.MixTS()), "colstim": Method("colstim", None, b.CoLSTIM())}
#: They play only on a `Ball`.
PUBLISHED |= {
    name: Method(name, b.Briefing(), policy)
    for name, policy in {"pege": b.PEGE(), "seq-repl": b.SeqRepL(), "boss": b.BOSS(), "e2tc": b.E2TC()}.items()
}
#: They suit few worlds, so they run only when they are named.
RARE = (
    Method("group-lasso", GroupLasso(), LinUCB()),
    Method("optimal-design", EmpiricalBayes(), OptimalDesign()),
    Method("bayes-ucb", EmpiricalBayes(), BayesUCB()),
    Method("ids", EmpiricalBayes(), InformationDirected()),
    Method("glm-ucb", None, b.GLMUCB()),
    Method("glm-ts", None, b.GLMTS()),
    Method("pege-oracle", Oracle(), b.PEGE(subspace=True)),
)
NAMED = METHODS | {method.name: method for method in RARE} | PUBLISHED


def resolve_methods(methods: Iterable[str | Method]) -> tuple[Method, ...]:
    if isinstance(methods, str | Method) or not isinstance(methods, Iterable):
        raise ValueError(f"methods must be a list, such as [{methods!r}]")
    resolved: dict[str, Method] = {}
    for method in methods:
        if not isinstance(method, Method):
            if not isinstance(method, str):
                raise ValueError(f"methods holds {method!r}; give a name or a Method(name, learner, policy)")
            check_choice("method", method, NAMED)
            method = NAMED[method]
        if method.name in resolved:
            raise ValueError(f"two methods are named {method.name!r}")
        resolved[method.name] = method
    if not resolved:
        raise ValueError("methods is empty")
    return tuple(resolved.values())


def default_methods(*, oracles: bool, items: bool) -> tuple[Method, ...]:
    able = (method for method in METHODS.values() if items or not method.needs_items)
    return tuple(method for method in able if oracles or not isinstance(method.learner, Oracle))
