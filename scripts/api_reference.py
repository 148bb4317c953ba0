"""Write the API reference from the docstrings into build/api."""

from pathlib import Path

import pdoc


def members_from_arrayclust(cls: pdoc.doc.Class) -> list[pdoc.doc.Doc]:
    return [item for item in cls.members.values() if item.taken_from[0].startswith("arrayclust")]


# pdoc would leave out methods such as KMeans.predict, which come from private base classes.
pdoc.doc.Class.own_members = property(members_from_arrayclust)
pdoc.render.configure(docformat="numpy", show_source=False)
pdoc.pdoc("arrayclust", output_directory=Path("build/api"))
