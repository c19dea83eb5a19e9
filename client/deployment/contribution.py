"""The target's own statistics, for a study that returns a result. For these it is one more private site."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedcwan.client.deployment.ledger import open_ledger
from fedcwan.client.privacy import secure_noise
from fedcwan.client.private_summary import private_release
from fedcwan.common.deployment.store import data_digest, digest_of
from fedcwan.common.messages import PROTOCOL_VERSION, PrivateSummary
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study
from fedcwan.common.wire import from_bytes, to_bytes


class Kept(NamedTuple):
    summary: PrivateSummary
    # Whether it is of the present labelled rows, at the present ε.
    is_current: bool
    # Of each summary that was ever drawn here.
    epsilons: list[float]


def kept_summary(data: SiteData, study: Study, epsilon: float, folder: Path, *, renew: bool) -> Kept:
    """Returns the study's last summary. Other rows spend the bound again only if it is to be renewed."""
    labelled = replace(data.take(np.flatnonzero(data.labels >= 0)), ids=None)
    prefix = digest_of(PROTOCOL_VERSION, study.model_dump_json())
    basis = prefix + digest_of(data_digest(labelled), epsilon, labelled.people)
    with open_ledger(folder) as ledger:
        if ledger.last_release(basis if renew else prefix) is None:
            summary = private_release(labelled, study, epsilon, secure_noise, has_rounds=False).summary
            ledger.keep_release(basis, epsilon, to_bytes(summary, study), None)
        current = ledger.last_release(basis)
        stored = current or ledger.last_release(prefix)
        assert stored is not None
        return Kept(from_bytes(stored, study, [PrivateSummary]), current is not None, ledger.drawn)
