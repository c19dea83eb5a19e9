"""How a site's classes, columns and categories line up with a study's."""

from fedcwan.common.matching.classes import check_site, class_indices
from fedcwan.common.matching.columns import shared_measures
from fedcwan.common.matching.description import describe_match
from fedcwan.common.matching.proposal import plan_study, propose_study
from fedcwan.common.matching.shares import given_shares

__all__ = [
    "check_site",
    "class_indices",
    "describe_match",
    "given_shares",
    "plan_study",
    "propose_study",
    "shared_measures",
]
