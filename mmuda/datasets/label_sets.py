"""The benchmarks' classes, colours and mask values."""

from mmuda.io.masks import IGNORE, Colour, MaskFormat

# name: (Cityscapes and GTA5 id, SYNTHIA id, colour), in trainId order
_STREET: dict[str, tuple[int, int, Colour]] = {
    "road": (7, 3, (128, 64, 128)),
    "sidewalk": (8, 4, (244, 35, 232)),
    "building": (11, 2, (70, 70, 70)),
    "wall": (12, 21, (102, 102, 156)),
    "fence": (13, 5, (190, 153, 153)),
    "pole": (17, 7, (153, 153, 153)),
    "traffic light": (19, 15, (250, 170, 30)),
    "traffic sign": (20, 9, (220, 220, 0)),
    "vegetation": (21, 6, (107, 142, 35)),
    "terrain": (22, 16, (152, 251, 152)),
    "sky": (23, 1, (70, 130, 180)),
    "person": (24, 10, (220, 20, 60)),
    "rider": (25, 17, (255, 0, 0)),
    "car": (26, 8, (0, 0, 142)),
    "truck": (27, 18, (0, 0, 70)),
    "bus": (28, 19, (0, 60, 100)),
    "train": (31, 20, (0, 80, 100)),
    "motorcycle": (32, 12, (0, 0, 230)),
    "bicycle": (33, 11, (119, 11, 32)),
}

CITYSCAPES: dict[str, Colour] = {name: colour for name, (_, _, colour) in _STREET.items()}

CAMVID: dict[str, Colour] = {
    "sky": (128, 128, 128),
    "building": (128, 0, 0),
    "pole": (192, 192, 128),
    "road": (128, 64, 128),
    "pavement": (60, 40, 222),
    "tree": (128, 128, 0),
    "sign": (192, 128, 128),
    "fence": (64, 64, 128),
    "car": (64, 0, 128),
    "pedestrian": (64, 64, 0),
    "bicyclist": (0, 128, 192),
}

DEMO: dict[str, Colour] = {
    name: CITYSCAPES[name]
    for name in ("sky", "building", "vegetation", "road", "sidewalk", "car", "person")
}


def class_ids(count: int, *ignored: int) -> MaskFormat:
    """Masks that hold the class ids themselves."""
    return MaskFormat({i: i for i in range(count)} | dict.fromkeys((*ignored, IGNORE), IGNORE))


LABEL_ID_OF_CLASS = [label_id for label_id, _, _ in _STREET.values()]
LABEL_IDS = MaskFormat({v: i for i, v in enumerate(LABEL_ID_OF_CLASS)}, ignore_others=True)
TRAIN_IDS = class_ids(len(CITYSCAPES))
SYNTHIA_IDS = MaskFormat(
    {synthia_id: i for i, (_, synthia_id, _) in enumerate(_STREET.values())},
    ignore_others=True,
    red_16_bit=True,
)
CAMVID_IDS = class_ids(len(CAMVID), 11)

# The label files of a Cityscapes image, in order of preference.
CITYSCAPES_IMAGE_ENDING = "_leftImg8bit.png"
CITYSCAPES_MASKS = {"_gtFine_labelIds.png": LABEL_IDS, "_gtFine_labelTrainIds.png": TRAIN_IDS}
