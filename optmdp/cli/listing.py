"""`optmdp list`."""

from typing import Any

from optmdp.cli.output import JsonFlag, print_json, print_table


def command(as_json: JsonFlag = False) -> None:
    """List the MDPs, adversaries, kinds of feedback, learners and solvers, with their options."""
    from optmdp.adversaries import ADVERSARIES
    from optmdp.episodes.feedback import FEEDBACKS
    from optmdp.learners import LEARNERS
    from optmdp.mdp.catalogue import FAMILIES, SOURCES
    from optmdp.solvers.catalogue import backend_table

    files = {"FILE.csv": "optmdp.adversaries:LossSheet", "FILE.npy": "optmdp.adversaries:LossFile"}
    sections = {
        "mdps": _entries(FAMILIES | SOURCES),
        "adversaries": _entries(ADVERSARIES | files),
        "feedback": _entries(FEEDBACKS),
        "learners": _entries(LEARNERS),
        "solvers": [row | {"models": ", ".join(row["models"])} for row in backend_table()],
    }
    if as_json:
        print_json(sections)
        return
    for title, entries in sections.items():
        print_table(list(entries[0]), [list(entry.values()) for entry in entries], title)


def _entries(paths: dict[str, str]) -> list[dict[str, Any]]:
    from optmdp.specs import load_object

    entries = []
    for name, path in paths.items():
        owner = load_object(path)
        options = [
            f"{key}={field.default}".lower()
            if isinstance(field.default, str | float | int)
            else key
            for key, field in owner.model_fields.items()
            if not field.exclude
        ]
        summary = owner.__doc__.partition("\n")[0]
        entries.append({"name": name, "what": summary, "options": ", ".join(options)})
    return entries
