"""Made-up audits, of any size and with any names."""

import numpy as np

from fedcwan.server.audit import Audit, status_of

HOSTILE = (
    "<script>document.title='run'</script>",
    '"><img src=x onerror="document.title=\'run\'">',
    "</title></text></svg><link rel=stylesheet href=x.css>",
    "{{ 7 * 7 }} &amp; [bold red]x[/]",
    "[/nothing] :smile:",
    "\x1b[2J\x1b]0;title\x07\x9b31m",
    "north\nforged used 1.00\r",
    "\u202egnp.exe\u2066",
    "مستشفى 北京医院",
    "W" * 400,
)


def numbered(prefix, number):
    return tuple(f"{prefix}-{index}" for index in range(number))


def source(name, weight, classes, columns, rng, rounds):
    def by_class(*shape):
        values = rng.random((len(classes), *shape)).tolist()
        return [None if index == 1 and weight < 0.5 else value for index, value in enumerate(values)]

    figures = {"weight": weight, "trust": 0.9 * weight, "conditional_weight": 0.55}
    return figures | {
        "name": name,
        "status": status_of(weight),
        "reason": f'Its class "{classes[0]}" was looked at.',
        "rows": 300,
        "bytes_sent": 9000,
        "evidence": [
            {"name": "skill", "value": weight, "basis": "the site's own word", "detail": "Its recall."},
            {"name": "geometry", "value": None, "basis": "checked by the server", "detail": "Its shape."},
        ],
        "rounds": [figures | {"round": n, "divergence": rng.random()} for n in range(1, rounds + 1)],
        "class_recall": by_class(),
        "class_divergence": by_class(),
        "class_map": by_class(2),
        "columns": [
            {"name": column, "finding": ("verified", "unverified", "dropped")[index % 3]}
            for index, column in enumerate(columns)
        ],
        "approximate_contribution": weight,
        "epsilon": 2.5 if weight > 0.5 else None,
        "sent": [{"round": 0, "message": "PrivateSummary" if weight > 0.5 else "Summary", "bytes": 9000}],
    }


def made_up(names=("north", "south"), classes=("ill", "well"), columns=("age", "sex", "pulse"), rounds=2):
    """The sources are used, down-weighted, excluded and absent in turn."""
    rng = np.random.default_rng(0)
    absent = {"status": "absent", "reason": "It never called.", "weight": 0, "conditional_weight": 0}
    scores = {"accuracy": 81.26, "balanced_accuracy": 80, "auroc": None}
    return Audit.model_validate(
        {
            "method": "federated",
            "rounds": rounds,
            "classes": classes,
            "target": {"rows": 500, "labelled": 40, "columns": 9, "kind": "table"}
            | {"class_map": rng.random((len(classes), 2)).tolist()},
            "sources": [
                absent | {"name": name}
                if index % 4 == 3
                else source(name, (1, 0.4, 0)[index % 4], classes, columns, rng, rounds)
                for index, name in enumerate(names)
            ],
            "benefit": {"verdict": "helped", "reason": "By 6 points.", "gain": 6, "interval": (2, 10)},
            "accuracy": {"estimate": 83.4, "lower_bound": 74.9, "confidence": 0.9},
            "truth": {"rows": 460, "with_partners": scores, "alone": scores | {"accuracy": 75.04}},
            "warnings": [f"No row is labelled {classes[-1]}."],
            "provenance": {
                "seed": 7,
                "versions": {"fedcwan": "0.1.0"},
                "command": " ".join(["fedcwan simulate", *names]),
                "file_digests": dict.fromkeys(names, "ab" * 32),
            },
        }
    )


def hostile():
    return made_up(HOSTILE, HOSTILE, HOSTILE)
