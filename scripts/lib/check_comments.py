"""Lists the public names at namespace scope that have no comment, from Doxygen's XML. Overloads can share one."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree


def declarations(folder: Path) -> Iterator[tuple[str, ElementTree.Element]]:
    namespaces = {}
    others = []
    for path in folder.glob("*.xml"):
        for compound in ElementTree.parse(path).iter("compounddef"):
            name = compound.findtext("compoundname", "")
            if compound.get("kind") == "namespace":
                namespaces[name] = compound
            elif compound.get("kind") in ("class", "struct", "concept"):
                others.append((name.partition("<")[0], compound))
    public = {name for name in namespaces if name.startswith("sampan") and "detail" not in name}
    for name in public:
        yield from ((f"{name}::{member.findtext('name')}", member) for member in namespaces[name].iter("memberdef"))
    yield from ((name, compound) for name, compound in others if name.rpartition("::")[0] in public)


def main() -> None:
    by_name = defaultdict(list)
    for name, element in declarations(Path(sys.argv[1])):
        by_name[name].append(element)
    if "sampan::Tensor" not in by_name:
        sys.exit("error: Doxygen has not found the library")
    bare = []
    for name, elements in sorted(by_name.items()):
        if not any(element.find(f"{kind}description/para") is not None for element in elements for kind in KINDS):
            place = next(element for element in elements[0] if element.tag == "location")
            bare.append(f"include/{place.get('file')}:{place.get('line')}: {name} has no comment")
    sys.exit("\n".join(bare) or 0)


KINDS = ("brief", "detailed")

if __name__ == "__main__":
    main()
