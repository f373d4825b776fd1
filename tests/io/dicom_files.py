"""Small DICOM files for tests."""

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

PATIENT = "Secret^Patient"


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def noisy(shape=(24, 20), mean=1000, sigma=20, dtype=np.int16, seed=0):
    return np.rint(np.random.default_rng(seed).normal(mean, sigma, shape)).astype(dtype)


def write_dicom(path, pixels, syntax=uid.ExplicitVRLittleEndian, streams=None, **attributes):
    """A CT slice, unless `attributes` say otherwise. None removes an attribute."""
    colour = attributes.get("SamplesPerPixel") == 3
    rows, columns = pixels.shape[-3:-1] if colour else pixels.shape[-2:]
    bits = attributes.get("BitsStored", 8 * pixels.itemsize)
    defaults = dict(
        SOPClassUID=uid.CTImageStorage,
        SOPInstanceUID=uid.generate_uid(entropy_srcs=[path.name]),
        StudyInstanceUID="1.2.3.1",
        SeriesInstanceUID="1.2.3.2",
        FrameOfReferenceUID="1.2.3.3",
        PatientName=PATIENT,
        Modality="CT",
        ImageType=["ORIGINAL", "PRIMARY", "AXIAL"],
        ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
        ImagePositionPatient=[0, 0, 0],
        PixelSpacing=[0.5, 0.6],
        Rows=rows,
        Columns=columns,
        NumberOfFrames=len(pixels) if pixels.ndim - colour == 3 else None,
        SamplesPerPixel=1,
        PlanarConfiguration=0 if colour else None,
        PhotometricInterpretation="RGB" if colour else "MONOCHROME2",
        BitsAllocated=8 * pixels.itemsize,
        BitsStored=bits,
        HighBit=bits - 1,
        PixelRepresentation=int(pixels.dtype.kind == "i"),
    )
    dataset = item(**{k: v for k, v in (defaults | attributes).items() if v is not None})
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    if streams:
        dataset.PixelData = encapsulate(streams)
    elif syntax == uid.RLELossless:
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        dataset.compress(syntax, pixels)
    else:
        if attributes.get("PlanarConfiguration"):
            pixels = np.moveaxis(pixels, -1, -3)
        order = "<" if syntax.is_little_endian else ">"
        dataset.PixelData = pixels.astype(pixels.dtype.newbyteorder(order)).tobytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_series(folder, volume, positions=None, **attributes):
    """One file a slice, named against their order. A callable attribute gets the slice number."""
    return [
        write_dicom(
            folder / f"IM{len(volume) - number:03}",
            plane,
            ImagePositionPatient=list(positions[number]) if positions else [0, 0, number],
            **{k: v(number) if callable(v) else v for k, v in attributes.items()},
        )
        for number, plane in enumerate(volume)
    ]


def write_report(path):
    report = item(SOPClassUID=uid.BasicTextSRStorage, SOPInstanceUID="1.2.3.9", PatientName=PATIENT)
    report.SeriesInstanceUID, report.StudyInstanceUID = "1.2.3.2", "1.2.3.1"
    report.save_as(path, implicit_vr=True, little_endian=True, enforce_file_format=True)
    return path
