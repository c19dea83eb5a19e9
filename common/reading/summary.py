"""The last step of reading a site, whatever it was read from."""

from dataclasses import replace

from fedcwan.common.reading.labels import describe_labels, giveaway_columns
from fedcwan.common.reading.names import listed
from fedcwan.common.site_data import SiteData


def with_label_notes(site: SiteData) -> SiteData:
    notes = [describe_labels(site.labels, site.classes), *site.notes]
    if site.layout.columns and len(places := giveaway_columns(site.values, site.labels)):
        names = listed(site.layout.columns[place].name for place in places)
        notes.append(
            f"Warning: {names} alone gives the label away. "
            "If it is not known before the label is, leave it out with --drop."
        )
    return replace(site, notes=tuple(notes))
