"""A DICOM node: it receives images, classifies them, and sends a report for each to an archive.

`node.DicomNode` is the way in. It needs the dicom-node extra, so this package does not import it.
"""
