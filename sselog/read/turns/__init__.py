"""From records to turns: locate each record, build rows, select some, and transcribe those."""
