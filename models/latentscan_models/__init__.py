"""The detector. This file imports nothing, so that manifests can be read without torch."""
