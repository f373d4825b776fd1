"""Small files in the microscope makers' formats."""

import struct
from math import prod
from xml.sax.saxutils import quoteattr

import numpy as np
from pylibCZIrw import czi

NAMES = "DAPI", "GFP <&>", "Cy5"


def write_czi(path, planes, compression=None):
    """By Zeiss's own library. A key is pairs such as ("Z", 1); X, Y and S place a tile."""
    with czi.create_czi(str(path), compression_options=compression) as file:
        for key, values in planes.items():
            index = dict(key)
            place = index.pop("X", 0), index.pop("Y", 0)
            bgr = np.ascontiguousarray(np.atleast_3d(values)[..., ::-1])
            file.write(bgr, place, scene=index.pop("S", 0), plane=index)
        names = dict(enumerate(NAMES))
        file.write_metadata(channel_names=names, scale_x=5e-7, scale_y=5e-7, scale_z=2e-6)
    return path


def write_lif(path, images):
    """`images` maps axis letters to arrays. A step along any axis is half a micrometre."""

    def text(string):
        return b"*" + struct.pack("<I", len(string)) + string.encode("utf-16-le")

    elements, blocks = "", b""
    for number, (axes, values) in enumerate(images.items()):
        steps = dict(zip(axes, zip(values.shape, values.strides, strict=True), strict=True))
        count, stride = steps.pop("C", (1, 0))
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="{8 * values.itemsize}" '
            f'NameOfMeasuredQuantity="" Min="0" Max="255" Unit="" LUTName={quoteattr(NAMES[c])} '
            f'IsLUTInverted="0" BytesInc="{c * stride}" BitInc="0"/>'
            for c in range(count)
        )
        dimensions = "".join(
            f'<DimensionDescription DimID="{" XYZTλ....M".index(axis)}" NumberOfElements="{size}" '
            f'Origin="0" Length="{(size - 1) * 5e-7}" Unit="m" BitInc="0" BytesInc="{step}"/>'
            for axis, (size, step) in steps.items()
        )
        elements += (
            f'<Element Name="image {number}" UniqueID="{number}"><Data><Image><ImageDescription>'
            f"<Channels>{channels}</Channels><Dimensions>{dimensions}</Dimensions>"
            f'</ImageDescription></Image></Data><Memory Size="{values.nbytes}" '
            f'MemoryBlockID="MemBlock_{number}"/><Children/></Element>'
        )
        head = b"*" + struct.pack("<Q", values.nbytes) + text(f"MemBlock_{number}")
        blocks += struct.pack("<II", 0x70, len(head)) + head + values.tobytes()
    xml = text(
        '<LMSDataContainerHeader Version="2"><Element Name="project" UniqueID="p"><Data/>'
        f"<Children>{elements}</Children></Element></LMSDataContainerHeader>"
    )
    path.write_bytes(struct.pack("<II", 0x70, len(xml)) + xml + blocks)
    return path


def nikon_variant(items):
    """Nested dictionaries, in the binary form of ND2's metadata."""
    data = b""
    for key, value in items.items():
        name = f"{key}\0".encode("utf-16-le")
        if isinstance(value, dict):
            inner = nikon_variant(value)
            size = struct.pack("<IQ", len(value), 14 + len(name) + len(inner))
            kind, body = 11, size + inner + bytes(8 * len(value))
        elif isinstance(value, str):
            kind, body = 8, f"{value}\0".encode("utf-16-le")
        else:
            kind, code = {bool: (1, "?"), int: (3, "<I"), float: (6, "<d")}[type(value)]
            body = struct.pack(code, value)
        data += bytes([kind, len(name) // 2]) + name + body
    return data


def write_nd2(path, values, rgb=False, recorded=None, **attributes):
    """`values` is positions, slices, components, height and width."""
    positions, depth, components, height, width = values.shape
    frames = np.moveaxis(values[:, :, ::-1] if rgb else values, 2, -1)
    frames = frames.reshape(-1, height, width, components)[:recorded]
    sizes = dict(
        uiWidth=width, uiHeight=height, uiWidthBytes=prod(frames.shape[2:]) * values.itemsize
    )
    sizes |= dict(uiComp=components, uiVirtualComponents=components, uiSequenceCount=len(frames))
    sizes |= dict(uiBpcInMemory=8 * values.itemsize, uiBpcSignificant=8 * values.itemsize)
    sizes |= dict(eCompression=2, dCompressionParam=0.0, ePixelType=1) | attributes
    points = {f"i{n:010}": {"dPosX": 100.0 * n, "dPosY": 7.0} for n in range(positions)}
    stack = {"eType": 4, "uLoopPars": {"uiCount": depth, "dZStep": 2.0}}
    loops = {"eType": 2, "uLoopPars": {"uiCount": positions, "Points": points}}
    loops |= {"ppNextLevelEx": {"i0000000000": stack}}
    planes = {
        f"a{n}": {
            "sDescription": NAMES[n],
            "uiCompCount": 3 if rgb else 1,
            "pFluorescentProbe": {"m_sName": ""},
        }
        for n in range(1 if rgb else components)
    }
    picture = {"bCalibrated": True, "dCalibration": 0.5}
    picture["sPicturePlanes"] = {"uiCount": len(planes), "sPlaneNew": planes}
    chunks = {
        b"ImageAttributesLV!": nikon_variant({"SLxImageAttributes": sizes}),
        b"ImageMetadataLV!": nikon_variant({"SLxExperiment": loops}),
        b"ImageMetadataSeqLV|0!": nikon_variant({"SLxPictureMetadata": picture}),
    }
    chunks |= {b"ImageDataSeq|%d!" % n: bytes(8) + f.tobytes() for n, f in enumerate(frames)}

    def chunk(name, body):
        return struct.pack("<IIQ", 0x0ABECEDA, len(name), len(body)) + name + body

    data, table = chunk(b"ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0".ljust(64, b"\0")), b""
    for name, body in chunks.items():
        table += name + struct.pack("<QQ", len(data), len(body))
        data += chunk(name.ljust(4072, b"\0"), body)
    table += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(data))
    path.write_bytes(data + chunk(b"ND2 FILEMAP SIGNATURE NAME 0001!", table))
    return path
