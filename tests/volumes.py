"""Small scans, saved as scanners and converters save them."""

from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.dataset import Dataset, FileMetaDataset

CLASSES = "background\norgan\nlesion\n"
PATIENT, NUMBER = "Quixote^Alonso", "PID7734120"


def labels(slices=4, height=40, width=48):
    """Nothing in it is symmetric, and the first slice is empty."""
    ids = np.zeros((slices, height, width), np.uint8)
    for z in range(1, slices):
        ids[z, 5 + z : 25, 8 : 28 + z] = 1
        ids[z, 10 + z : 18 + z, 10:18] = 2
    return ids


def scan(ids, seed=0):
    noise = np.random.default_rng(seed).integers(0, 100, ids.shape)
    return (100 + 300 * ids.astype(int) + noise).astype(np.int16)


def save(path, voxels, spacing=(1.5, 1.5, 6), origin=(-20, 31, 7), orient=None, direction=None):
    image = sitk.GetImageFromArray(voxels, isVector=False)
    image.SetSpacing(spacing)
    image.SetOrigin(origin)
    if direction is not None:
        image.SetDirection(np.ravel(direction).tolist())
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(sitk.DICOMOrient(image, orient) if orient else image, str(path))
    return Path(path)


def series(folder, voxels, names=None, depths=None, slopes=None, **tags):
    """With the geometry that `save` gives by default. Neither names nor numbers are in order."""
    folder, uid = Path(folder), tags.pop("uid", None) or pydicom.uid.generate_uid()
    folder.mkdir(parents=True, exist_ok=True)
    for z, plane in enumerate(voxels):
        file = Dataset()
        file.file_meta = FileMetaDataset()
        file.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
        file.SOPClassUID, file.Modality = pydicom.uid.MRImageStorage, "MR"
        file.SeriesInstanceUID, file.InstanceNumber = uid, len(voxels) - z
        file.PatientName, file.PatientID = PATIENT, NUMBER
        file.ImagePositionPatient = [-20, 31, 7 + 6 * (depths[z] if depths else z)]
        file.ImageOrientationPatient, file.PixelSpacing = [1, 0, 0, 0, 1, 0], [1.5, 1.5]
        if slopes:
            file.SOPClassUID, file.Modality = pydicom.uid.CTImageStorage, "CT"
            file.RescaleSlope, file.RescaleIntercept = slopes[z], -1024
        file.set_pixel_data(plane.astype(np.uint16), "MONOCHROME2", 12)
        file.update(tags)
        name = names[z] if names else f"IM{(3 * z + 1) % 7}"
        file.save_as(folder / name, enforce_file_format=True)
    return folder
