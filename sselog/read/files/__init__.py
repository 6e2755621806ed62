"""From paths to records: find the files, decode them, and parse the lines that are wanted.

A folder is searched at any depth for `*.jsonl` and `*.ndjson`. A log can be in UTF-8, UTF-16 or
UTF-32, indented by jq, and compressed with gzip, bzip2, xz or zstd. Of a container's log, in
Docker's json-file format or Kubernetes' CRI format, only stdout is read.

A line over 32 MiB, or eight times `max_event_bytes` if that is more, counts as damaged. An archive
that is cut off loses up to 4 KiB before the cut. Up to 100 logs are merged by time; beyond that,
their records come one log after another.
"""
