"""Volumes, series and masks in the formats that scanners and models write."""

import gzip
import io

import highdicom
import nibabel
import numpy as np
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.sr.codedict import codes

from evidence.data.case_files import CaseFile, OnDisk

SPACING = (2.5, 0.8, 0.6)
"""Of `slices`: between them, between rows and between columns."""
AFFINE = np.array([[0, 0, -0.6, 10], [0, -0.8, 0, 20], [2.5, 0, 0, 30], [0, 0, 0, 1]])
"""The same grid, as NIfTI states it."""


def nifti(values, affine=AFFINE, unit="mm"):
    image = nibabel.Nifti1Image(np.asarray(values), affine)
    image.header.set_xyzt_units(unit)
    return gzip.compress(image.to_bytes(), 1, mtime=0)


def npy(values, save=np.save):
    file = io.BytesIO()
    save(file, values)
    return file.getvalue()


def slices(volume):
    """A CT series in which Hounsfield units are 1,024 less than what is stored."""
    found = []
    for index, plane in enumerate(volume):
        each = Dataset()
        each.file_meta = FileMetaDataset()
        each.SOPClassUID, each.Modality = uid.CTImageStorage, "CT"
        each.set_pixel_data(np.asarray(plane, np.uint16), "MONOCHROME2", 16)
        each.update(
            {"StudyInstanceUID": "2.25.1", "SeriesInstanceUID": "2.25.2", "FrameOfReferenceUID": "2.25.3"}
            | {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "ImagePositionPatient": [-10, -20, 30 + 2.5 * index]}
            | {"PixelSpacing": [0.8, 0.6], "SliceThickness": 2.5, "RescaleSlope": 1, "RescaleIntercept": -1024}
            | {"Manufacturer": "Acme", "InstitutionName": "North", "PatientName": "Example^Patient"}
            | {"InstanceNumber": (7 * index) % 5}
            | dict.fromkeys(["PatientID", "PatientBirthDate", "PatientSex", "AccessionNumber"], "")
            | dict.fromkeys(["StudyID", "StudyDate", "StudyTime"], "")
        )
        found.append(each)
    return found


def saved(dataset):
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()


def dicom_seg(planes, kind="BINARY", labels=("part", "part")):
    """`planes` has a last axis with one for each segment. Empty slices are left out of the file."""
    tissue = codes.SCT.Tissue
    described = [
        highdicom.seg.SegmentDescription(n + 1, labels[n], tissue, tissue, "MANUAL") for n in range(planes.shape[-1])
    ]
    source, ids = slices(np.zeros(planes.shape[:3])), ("2.25.4", 1, "2.25.5", 1)
    return saved(highdicom.seg.Segmentation(source, planes, kind, described, *ids, "Acme", "Outliner", "1", "1"))


def case_file(folder, content, name="case"):
    """A file with these bytes, or a folder with a file for each of a list of them."""
    if isinstance(content, bytes):
        (folder / name).write_bytes(content)
    else:
        (folder / name).mkdir()
        for index, each in enumerate(content):
            (folder / name / f"{index}.dcm").write_bytes(each if isinstance(each, bytes) else saved(each))
    return named(folder, name)


def named(folder, cell):
    return CaseFile("cases.csv, line 2", cell, OnDisk(folder).parts(cell))
