"""A reader for each format. It lists arrays, with what the format says of them, and no more."""

# Each is imported when it is needed. It maps a path and a Selection to the arrays by name.
READERS = {
    ".npy": "npy.read_npy",
    ".npz": "npy.read_npz",
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".h5ad"), "hdf5.read_hdf5"),
    ".zarr": "zarr.read_zarr",
    ".safetensors": "tensors.read_safetensors",
    **dict.fromkeys((".pt", ".pth"), "tensors.read_torch"),
    ".mat": "matlab.read_matlab",
    **dict.fromkeys((".parquet", ".pq"), "arrow.read_parquet"),
    **dict.fromkeys((".arrow", ".feather", ".ipc"), "arrow.read_arrow"),
    **dict.fromkeys((".jsonl", ".ndjson"), "arrow.read_json_lines"),
    **dict.fromkeys((".csv", ".tsv", ".txt", ".dat"), "text.read_text"),
}
