//! A configuration wired into a pipeline.
