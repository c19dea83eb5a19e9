"""What a site allows. It is made at the site: no kit or message can set it."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.deployment.kits import write_private
from fedcwan.common.errors import InputError
from fedcwan.common.limits import MAX_EPSILON, MIN_EPSILON, parse_epsilon
from fedcwan.common.reading import ReadOptions

FORMAT = 3
POLICY_FILE = "policy.json"


class Policy(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: int = Field(default=FORMAT, le=FORMAT)
    # The privacy bound of each release; None lifts it. A policy of format 1 gets the default.
    epsilon: float | None = Field(default=DEFAULTS.privacy.epsilon, ge=MIN_EPSILON, le=MAX_EPSILON)
    # Without a bound, the smallest group that is reported on. The mean of one row is the row.
    min_rows: int = Field(default=DEFAULTS.min_rows, ge=2)
    # Without a bound, whether the statistics may go into the result that other sites get.
    share_exact: bool = False
    # Training replies, over all runs together.
    max_rounds: int = Field(default=20, ge=1)
    # Columns that are dropped on reading.
    vetoed: tuple[str, ...] = ()
    # The column that tells people apart.
    id: str | None = None

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / POLICY_FILE
        try:
            return cls.model_validate_json(path.read_text("utf-8-sig")) if path.exists() else cls()
        except ValidationError as error:
            fault = error.errors()[0]
            where = "".join(f"{part}: " for part in fault["loc"])
            raise InputError(f"{path} is not a policy ({where}{fault['msg']}). Correct it.") from None

    def amended(
        self,
        epsilon: str | None,
        min_rows: int | None,
        max_rounds: int | None,
        share_exact: bool | None,
        options: ReadOptions,
    ) -> Self:
        """What is not given stays as it was, so a command repeated without its options weakens nothing."""
        return type(self)(
            epsilon=self.epsilon if epsilon is None else parse_epsilon(epsilon),
            min_rows=min_rows or self.min_rows,
            share_exact=self.share_exact if share_exact is None else share_exact,
            max_rounds=max_rounds or self.max_rounds,
            vetoed=tuple(sorted({*self.vetoed, *options.drop})),
            id=options.id or self.id,
        )

    def applied_to(self, options: ReadOptions) -> ReadOptions:
        return replace(options, id=self.id or options.id, drop=self.vetoed)

    def weaker_options(self, other: Self) -> list[str]:
        """Returns the options in which this protects less than the other."""
        is_weaker = {
            "--epsilon": (self.epsilon or math.inf) > (other.epsilon or math.inf),
            "--min-rows": self.epsilon is None and self.min_rows < other.min_rows,
            "--share-exact": self.epsilon is None and self.share_exact and not other.share_exact,
            "--drop": not set(self.vetoed) >= set(other.vetoed),
            "--id": other.id not in (None, self.id),
        }
        return [option for option, found in is_weaker.items() if found]

    def save(self, folder: Path) -> None:
        if not (folder / POLICY_FILE).exists() or self != self.load(folder):
            write_private(folder / POLICY_FILE, self.model_dump_json(indent=1) + "\n")
