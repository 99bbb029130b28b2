"""MONAI Label, DICOM results and exports."""
