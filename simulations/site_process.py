"""A simulated source's own process. Its rows come through a pipe, so no copy of them lands on the disk."""

import io
import sys
from pathlib import Path
from typing import IO

import numpy as np
from pydantic import BaseModel

from fedcwan.client.deployment.policy import Policy
from fedcwan.client.deployment.session import WithdrawnError, take_part
from fedcwan.client.deployment.site import Site
from fedcwan.common.arrays import is_sparse
from fedcwan.common.deployment.fleet import RefusedError
from fedcwan.common.deployment.kits import SiteKit, state_folder
from fedcwan.common.site_data import Kind, Layout, People, SiteData
from fedcwan.common.text import printable

# How long a client outlives a simulation that was killed.
_WAIT_SECONDS = 30


class _Particulars(BaseModel):
    layout: Layout
    classes: tuple[str, ...]
    kind: Kind | None
    people: People | None
    epsilon: float | None
    secret: int


def hand_over(pipe: IO[bytes], data: SiteData, epsilon: float | None, secret: int) -> None:
    particulars = _Particulars(
        layout=data.layout,
        classes=data.classes,
        kind=data.kind,
        people=data.people,
        epsilon=epsilon,
        secret=secret,
    )
    values = data.values
    parts = (values.data, values.indices, values.indptr) if is_sparse(values) else (values,)
    pipe.write(particulars.model_dump_json().encode() + b"\n")
    np.savez(pipe, data.labels, *parts)


def _take_over(pipe: IO[bytes], name: str) -> tuple[SiteData, _Particulars]:
    particulars = _Particulars.model_validate_json(pipe.readline())
    labels, values, *structure = np.load(io.BytesIO(pipe.read()), allow_pickle=False).values()
    if structure:
        from scipy.sparse import csr_array

        values = csr_array((values, *structure), shape=(len(labels), particulars.layout.width))
    data = SiteData(
        name,
        values,
        particulars.layout,
        labels,
        particulars.classes,
        kind=particulars.kind,
        people=particulars.people,
    )
    return data, particulars


def main(kit_path: Path) -> None:
    kit = SiteKit.load(kit_path)
    data, particulars = _take_over(sys.stdin.buffer, kit.name)
    policy = Policy(epsilon=particulars.epsilon, max_rounds=kit.study.rounds, share_exact=True)
    site = Site(kit, data, policy, state_folder(kit_path), seed=particulars.secret)
    site.admit()
    # The audit tells of a site that withdraws or is sent away, as it does without a network.
    try:
        take_part(site, _WAIT_SECONDS, lambda line: None)
    except (WithdrawnError, RefusedError) as error:
        print(printable(f"{kit.name}: {error}"), file=sys.stderr)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
