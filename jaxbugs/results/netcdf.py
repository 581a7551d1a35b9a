"""Groups of named arrays in a netCDF-4 file, by h5py. Through xarray, saving a small fit takes ten times as long."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

Group = Mapping[str, tuple[tuple[str, ...], np.ndarray]]  # each array with the names of its axes

_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable.{:10d}"


def write(path: Path, attributes: Mapping[str, Any], groups: Mapping[str, Group]) -> None:
    """An array that is named after its axis is that axis's coordinate."""
    import h5py

    # Through a Python file, a full disk is an ordinary OSError.
    with path.open("wb+") as target, h5py.File(target, "w", track_order=True) as file:
        file.attrs.update(attributes)
        for title, variables in groups.items():
            group, scales = file.create_group(title, track_order=True), {}
            for name, (axes, array) in variables.items():
                if array.dtype.kind == "U":
                    stored = group.create_dataset(name, data=array.astype(object), dtype=h5py.string_dtype())
                else:
                    stored = group.create_dataset(name, data=array.astype(np.int8) if array.dtype == bool else array)
                if array.dtype == bool:
                    stored.attrs["dtype"] = "bool"  # as xarray marks them
                if axes == (name,):
                    stored.make_scale(name)
                    scales[name] = stored.id
                    continue
                for place, (axis, size) in enumerate(zip(axes, array.shape, strict=True)):
                    if axis not in scales:
                        scales[axis] = group.create_dataset(axis, (size,), "f4").id
                        h5py.h5ds.set_scale(scales[axis], _BARE_DIMENSION.format(size).encode())
                    h5py.h5ds.attach_scale(stored.id, scales[axis], place)


def read(path: Path) -> tuple[dict[str, Any], dict[str, dict[str, np.ndarray]]]:
    """The attributes, and each group's arrays without their coordinates."""
    import h5py

    def values(stored: Any) -> np.ndarray:
        if stored.dtype == object:
            return np.array(stored.asstr()[()], str)
        return np.asarray(stored[()], bool if stored.dtype == np.int8 and "dtype" in stored.attrs else None)

    # Through a Python file, HDF5 takes no lock, which a cluster may lack, and does not mind that ArviZ has it open.
    with path.open("rb") as source, h5py.File(source) as file:
        groups = {
            title: {name: values(stored) for name, stored in group.items() if not stored.is_scale}
            for title, group in file.items()
            if isinstance(group, h5py.Group)
        }
        return dict(file.attrs), groups
