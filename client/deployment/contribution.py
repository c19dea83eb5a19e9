"""The target's own statistics, for a study that returns a result. For these it is one more private site."""

from pathlib import Path

from fedcwan.client.deployment.ledger import open_ledger
from fedcwan.client.privacy import secure_noise
from fedcwan.client.private_summary import private_release
from fedcwan.common.deployment.store import data_digest, digest_of
from fedcwan.common.messages import PROTOCOL_VERSION, PrivateSummary
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study
from fedcwan.common.wire import from_bytes, to_bytes


def kept_summary(
    data: SiteData, study: Study, epsilon: float, folder: Path
) -> tuple[PrivateSummary, list[float]]:
    """Returns the summary, whose noise is drawn once for the same data, and the ε of all that were drawn."""
    basis = digest_of(PROTOCOL_VERSION, data_digest(data), study.model_dump_json(), epsilon, data.people)
    with open_ledger(folder) as ledger:
        if ledger.release(basis) is None:
            summary = private_release(data, study, epsilon, secure_noise, has_rounds=False).summary
            ledger.keep_release(basis, epsilon, to_bytes(summary, study), None)
        stored, drawn = ledger.release(basis), ledger.drawn
    assert stored is not None
    return from_bytes(stored[0], study, [PrivateSummary]), drawn
