"""A site's labels as a study's classes."""

from collections.abc import Sequence

import numpy as np

from fedcwan.common.arrays import UNLABELLED, Ints
from fedcwan.common.defaults import DEFAULTS
from fedcwan.common.errors import InputError
from fedcwan.common.matching.spellings import near_misses, pair_names, pairing_at
from fedcwan.common.reading.names import listed, name_key
from fedcwan.common.site_data import SiteData
from fedcwan.common.study import Study


def class_counts(site: SiteData) -> dict[str, int]:
    """Of the classes that have rows."""
    counts = np.bincount(site.labels[site.labels != UNLABELLED], minlength=len(site.classes))
    return {name: int(count) for name, count in zip(site.classes, counts, strict=True) if count}


def class_indices(site: SiteData, study: Study) -> Ints:
    """Each row's index into the study's classes; UNLABELLED for no label or a class outside the study."""
    pairs = pairing_at(site)(site.classes, study.classes)
    places = np.array([*(pairs.get(own, UNLABELLED) for own in range(len(site.classes))), UNLABELLED])
    indices: Ints = places[site.labels]
    return indices


def check_spelling(
    site: SiteData, classes: Sequence[str], class_lists: Sequence[Sequence[str]] = (), prefix: str = ""
) -> None:
    """Refuses a class that seems misspelt, unless one of `class_lists` holds it beside its look-alike."""
    for name, other in near_misses(list(class_counts(site)), classes):
        if not any(len(pair_names((name, other), names)) == 2 for names in class_lists):
            raise InputError(
                f"{site.name}: its class {name!r} is not in the study. Did you mean {other!r}? If so, "
                f'correct the labels or give --rename-class "{prefix}{name}={other}". '
                "If they are two classes, rename this one to be less alike."
            )


def check_overlap(site: SiteData, classes: Sequence[str], prefix: str = "") -> None:
    own = list(class_counts(site))
    if own and not pair_names(own, classes):
        raise InputError(
            f"{site.name}: it has no class in common with the study: it has {listed(own)}, and the study "
            f"has {listed(classes)}. Check --label, or pair the names with --rename-class {prefix}OLD=NEW."
        )


def check_site(site: SiteData, study: Study) -> None:
    """Refuses a site that has a class that seems misspelt or is unclear, or none of the study's."""
    check_spelling(site, study.classes)
    check_overlap(site, study.classes)
    counts = class_counts(site)
    own = list(counts)
    pairs, usual = pairing_at(site)(own, study.classes), pair_names(own, study.classes)
    for index, place in pairs.items():
        # A short form is believed only where the site's other classes bear it out. A stray does no harm.
        is_short = name_key(own[index]) != name_key(study.classes[place])
        if is_short and usual.get(index) != place and counts[own[index]] >= DEFAULTS.min_rows:
            raise InputError(
                f"{site.name}: it is unclear whether its class {own[index]!r} is the study's "
                f"{study.classes[place]!r}. Say what it is with --rename-class OLD=NEW."
            )
