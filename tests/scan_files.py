"""OCT files built to each format's published layout. Voxels are 8-bit (B-scans, rows, A-scans); spacings are in µm."""

import io
import struct

import numpy as np
import pydicom
from PIL import Image
from pydicom import Dataset

PATIENT = "Müller-Secret"


def raster(count, step_mm, width_mm=4.4):
    """Start x and y, then end x and y, from the bottom up, as a Spectralis scans."""
    return [(1, 7 - index * step_mm, 1 + width_mm, 7 - index * step_mm) for index in range(count)]


def star(count):
    angles = np.pi * np.arange(count) / count
    return [(4 - 3 * np.cos(a), 4 - 3 * np.sin(a), 4 + 3 * np.cos(a), 4 + 3 * np.sin(a)) for a in angles]


def write_vol(path, voxels, spacing, ends=None, side=b"OS"):
    (count, rows, ascans), (ascan, depth, bscan) = voxels.shape, np.divide(spacing, 1000)
    head = struct.pack(
        "<12s3i3d2i2did4s", b"HSF-OCT-103", ascans, count, rows, ascan, bscan, depth, 8, 8, 1, 1, 30, 0, side
    )
    head += struct.pack("<qii32si24s", 0, 3, 256, b"", 1, PATIENT.encode("latin-1"))
    content = head.ljust(2048 + 64, b"\0")
    for pixels, end in zip(voxels, ends or raster(count, bscan), strict=True):
        linear = (pixels / np.float32(255)) ** 4
        linear[:3] = np.finfo("f4").max
        content += struct.pack("<12si4dii", b"HSF-BS-103", 256, *end, 0, 256).ljust(256, b"\0") + linear.tobytes()
    path.write_bytes(content)


def write_xml(path, voxels, spacing, sides="L"):
    (count, rows, ascans), (ascan, depth, bscan) = voxels.shape, np.divide(spacing, 1000)

    def image(kind, name, context=""):
        return (
            f"<Image><ImageType><Type>{kind}</Type></ImageType><OphthalmicAcquisitionContext>{context}"
            rf"</OphthalmicAcquisitionContext><ImageData><ExamURL>file:///C:\export\{name}</ExamURL></ImageData></Image>"
        )

    series = ""
    for side in sides:
        Image.new("L", (70, 70)).save(path.with_name(f"{side}.tif"))
        series += f"<Series><Laterality>{side}</Laterality>{image('LOCALIZER', f'{side}.tif')}"
        for index, (x, y, end_x, end_y) in enumerate(raster(count, bscan)):
            name = f"{side}{index * 7919 % 101:X}.tif"  # the names are in no order
            Image.fromarray(voxels[index]).convert("RGB").save(path.with_name(name))
            size = f"<Width>{ascans}</Width><Height>{rows}</Height><ScaleX>{ascan}</ScaleX><ScaleY>{depth}</ScaleY>"
            start, end = (f"<Coord><X>{a}</X><Y>{b:.3f}</Y></Coord>" for a, b in ((x, y), (end_x, end_y)))
            series += image("OCT", name, f"{size}<Start>{start}</Start><End>{end}</End>")
        series += "</Series>"
    patient = f"<Patient><LastName>{PATIENT}</LastName><Study>{series}</Study></Patient>"
    path.write_text(f"<?xml version='1.0'?>\n<HEDX><BODY>{patient}</BODY></HEDX>", encoding="latin-1")


def write_e2e(path, voxels, spacing, sides="L"):
    (count, rows, ascans), records = voxels.shape, [(-1, -1, 9, PATIENT.encode("latin-1").ljust(127, b"\0"))]
    for series, side in enumerate(sides, start=1):
        records.append((series, -1, 11, bytes(14) + side.encode() + bytes(12)))
        for index, end in enumerate(raster(count, spacing[2] / 290, 15)):  # in degrees
            head = struct.pack(
                "<3I4fI3fI2f5I", 0, rows, ascans, *end, 0, 0, spacing[1] / 1000, *[0] * 5, ascans, count, index, 3
            )
            fraction, exponent = np.frexp((np.maximum(voxels[index], 1) / 255) ** 4)
            mantissa = ((2 * fraction - 1) * 1024).astype(int)
            mirrored = sum((mantissa >> bit & 1) << (9 - bit) for bit in range(10))  # as eyepy reads them
            pixels = ((exponent + 62) << 10 | mirrored).astype("<u2").tobytes()
            picture = struct.pack("<5I", len(pixels), 35652097, rows * ascans, rows, ascans) + pixels
            records += [(series, 2 * index, 10004, head.ljust(428, b"\0")), (series, 2 * index, 1 << 30, picture)]
    start, directory, data = 140 + 44 * len(records), b"", b""
    for series, part, kind, content in records:
        ids = struct.pack("<4iHHII", 1, -1 if series < 0 else 1, series, part, 1, 0, kind, 0)
        directory += struct.pack("<4I", 140 + len(directory), start + len(data), len(content), 0) + ids
        data += struct.pack("<12s5I", b"MDbData", 0, 0, start + len(data), len(content), 0) + ids + content
    headers = (struct.pack("<12sI20x4I", name, 100, len(records), 88, 0, 0) for name in (b"MDbMDir", b"MDbDir"))
    path.write_bytes(struct.pack("<12sI20x", b"CMDb", 100) + b"".join(headers) + directory + data)


def write_topcon(path, voxels, spacing, mode=2):
    count, rows, ascans = voxels.shape
    chunks = {
        "PATIENT_INFO_02": PATIENT.encode("latin-1").ljust(700, b"\0"),
        "HW_INFO_03": b"3D OCT-2000".ljust(110, b"\0"),
        "CAPTURE_INFO_02": struct.pack("<BBI100s6H", 1, mode, 0, b"", 2020, 1, 1, 0, 0, 0),
        "PARAM_SCAN_04": struct.pack(
            "<3I5d2B", 0, 0, 0, spacing[0] * ascans / 1000, spacing[2] * count / 1000, spacing[1], 0, 0, 0, 0
        ),
    }
    if path.suffix.lower() == ".fda":
        chunks["IMG_JPEG"] = struct.pack("<B6I", mode, 0, 0, ascans, rows, count, 0)
        for bscan in voxels:
            Image.fromarray(bscan).save(encoded := io.BytesIO(), "JPEG2000")
            chunks["IMG_JPEG"] += struct.pack("<i", encoded.tell()) + encoded.getvalue()
    else:
        pixels = (voxels.astype("<u2") * 257).tobytes()
        chunks["IMG_SCAN_03"] = struct.pack("<B4IBI", mode, ascans, rows, 16, count, 0, len(pixels)) + pixels
    body = (
        struct.pack(f"<B{len(name) + 1}sI", len(name) + 1, f"@{name}".encode(), len(c)) + c
        for name, c in chunks.items()
    )
    path.write_bytes(b"FOCTFDA" + struct.pack("<2I", 2, 1000) + b"".join(body) + b"\0")


def group(**sequences):
    frame = Dataset()
    for name, values in sequences.items():
        (item := Dataset()).update(values)
        setattr(frame, f"{name}Sequence", [item])
    return frame


def write_dicom(path, voxels, spacing, ends=None, positions=None, change=lambda frame: None):
    ascan, depth, bscan = (round(value / 1000, 6) for value in spacing)
    dataset = Dataset()
    dataset.SOPClassUID = pydicom.uid.OphthalmicTomographyImageStorage
    dataset.set_pixel_data(voxels, "MONOCHROME2", 8)
    dataset.update({"Modality": "OPT", "ImageLaterality": "L", "Manufacturer": "Maker", "ManufacturerModelName": "One"})
    dataset.update({"SpecificCharacterSet": "ISO_IR 100", "PatientName": PATIENT, "PatientID": PATIENT})
    dataset.update(
        {
            f"{part}UID": f"1.2.826.0.1.{n}"
            for n, part in enumerate(("StudyInstance", "SeriesInstance", "FrameOfReference"))
        }
    )
    dataset.SharedFunctionalGroupsSequence = [
        group(
            PixelMeasures={"PixelSpacing": [depth, ascan], "SliceThickness": 0.01},
            PlaneOrientation={"ImageOrientationPatient": [1, 0, 0, 0, 1, 0]},
        )
    ]
    dataset.PerFrameFunctionalGroupsSequence = [
        group(
            PlanePosition={"ImagePositionPatient": [2, 3, round(place * bscan, 6)]},
            OphthalmicFrameLocation={"ReferenceCoordinates": [100.0 * value for value in (y, x, end_y, end_x)]},
        )
        for place, (x, y, end_x, end_y) in zip(
            positions or range(len(voxels)), ends or raster(len(voxels), bscan), strict=True
        )
    ]
    for frame in dataset.PerFrameFunctionalGroupsSequence:
        change(frame)
    dataset.save_as(path, enforce_file_format=True)
