"""Changes a YAML text to hold other data, and touches only the lines of what differs.

yaml-edit makes the change, since PyYAML would write the whole file anew. The reader that agrees
with Prometheus's then checks what the result holds.
"""

from collections import Counter
from typing import Any

import yaml
from yaml_edit import YamlFile

from jobmeter.base import yaml_reader

_SHARED = "the part to change is shared with another part, through a YAML anchor or tag"


def load(text: str) -> Any:  # noqa: ANN401
    """The data that the text holds. Raises `ValueError`."""
    return yaml_reader.load(text.encode())


def dump(data: object) -> str:
    return yaml.safe_dump(data, sort_keys=False, allow_unicode=True, width=1 << 16)


def rewrite(text: str, old: dict[str, Any], new: dict[str, Any]) -> str:
    """`text`, which holds `old`, made to hold `new`. Raises `ValueError`."""
    if old == new:
        return text
    mark = "\ufeff" if text.startswith("\ufeff") else ""
    newline = "\r\n" if "\r\n" in text else "\n"
    text = text.removeprefix(mark).replace(newline, "\n")
    if text and not text.endswith("\n"):
        text += "\n"
    result = text + dump(new) if load(text) is None else _edited(text, old, new)
    if (load(result) or {}) != new:
        raise ValueError(_SHARED)
    return mark + result.replace("\n", newline)


def _edited(text: str, old: dict[str, Any], new: dict[str, Any]) -> str:
    file = YamlFile.parse(text)
    comments = Counter(comment.text() for comment in file.comments())
    try:
        _update_mapping(file[0], old, new)
    except (LookupError, TypeError, AttributeError):
        # The data has a part where the text has only an alias.
        raise ValueError(_SHARED) from None
    result = str(file) if new else str(file).replace("{}\n", "")
    # The site's comments on a key that went.
    comments.subtract(comment.text() for comment in file.comments())
    return result + "".join(f"{comment}\n" for comment in comments.elements())


def _update(parent: Any, key: object, old: object, new: object) -> None:  # noqa: ANN401
    if old == new:
        return
    if old and isinstance(old, dict) and isinstance(new, dict):
        _update_mapping(parent[key].as_mapping(), old, new)
    elif old and isinstance(old, list) and isinstance(new, list):
        _update_list(parent[key].as_sequence(), old, new)
    else:
        parent[key] = new


def _update_mapping(node: Any, old: dict[Any, Any], new: dict[Any, Any]) -> None:  # noqa: ANN401
    for key, value in new.items():
        _update(node, key, old.get(key), value)
    for key in old.keys() - new.keys():
        del node[key]


def _update_list(node: Any, old: list[Any], new: list[Any]) -> None:  # noqa: ANN401
    kept = 0
    for item in old:
        if kept < len(new) and _identity(item) == _identity(new[kept]):
            _update(node, kept, item, new[kept])
            kept += 1
        else:
            del node[kept]
    node.extend(new[kept:])


def _identity(item: object) -> object:
    return item.get("job_name", item) if isinstance(item, dict) else item
