"""Small trees with the file names and formats of the real downloads."""

import bz2
import gzip

import cv2
import numpy as np
import scipy.io
from PIL import Image

HEIGHT, WIDTH = 24, 38
# In trainId order, typed from the data sets' descriptions and not taken from the package.
LABEL_IDS = [7, 8, 11, 12, 13, 17, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 31, 32, 33]
SYNTHIA_IDS = [3, 4, 2, 21, 5, 7, 15, 9, 6, 16, 1, 10, 17, 8, 18, 19, 20, 12, 11]


def train_ids(classes=19):
    """A stripe per class under a row of ignored pixels."""
    ids = np.tile(np.arange(WIDTH) * classes // WIDTH, (HEIGHT, 1)).astype(np.uint8)
    ids[0] = 255
    return ids


def encode(ids, values, ignored):
    table = np.full(256, ignored)
    table[: len(values)] = values
    return table[ids].astype(np.uint8)


def save(path, pixels, palette=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(np.asarray(pixels, np.uint8))
    if palette:
        image.putpalette(np.random.default_rng(0).integers(256, size=768, dtype=np.uint8))
    image.save(path)
    return path


def photo(path):
    rng = np.random.default_rng(list(path.name.encode()))
    return save(path, rng.integers(256, size=(HEIGHT, WIDTH, 3)))


def gta5(root):
    for name in ("00001.png", "00002.png"):
        photo(root / "gta5/images" / name)
        save(root / "gta5/labels" / name, encode(train_ids(), LABEL_IDS, 34), palette=True)


def synthia(root):
    (root / "synthia/GT/LABELS").mkdir(parents=True)
    for name in ("0000000.png", "0000001.png"):
        photo(root / "synthia/RGB" / name)
        bgr = np.zeros((HEIGHT, WIDTH, 3), np.uint16)
        bgr[..., 1] = 700  # instance ids
        bgr[..., 2] = encode(train_ids(), SYNTHIA_IDS, 22)
        cv2.imwrite(str(root / "synthia/GT/LABELS" / name), bgr)


def cityscapes(root, kind="labelIds", labelled=("train", "val")):
    mask = encode(train_ids(), LABEL_IDS, 0) if kind == "labelIds" else train_ids()
    for split, cities in dict(train=("aachen", "ulm"), val=("lindau",), test=("bonn",)).items():
        for stem in (f"{city}/{city}_00000{n}_000019" for city in cities for n in (0, 1)):
            photo(root / f"cityscapes/leftImg8bit/{split}/{stem}_leftImg8bit.png")
            if split in labelled:
                save(root / f"cityscapes/gtFine/{split}/{stem}_gtFine_{kind}.png", mask)
                photo(root / f"cityscapes/gtFine/{split}/{stem}_gtFine_color.png")


def _anonymised(folder, group, labelled):
    stem = f"{group}/GOPR0475/GOPR0475_frame_000041"
    photo(folder / f"rgb_anon/{stem}_rgb_anon.png")
    if labelled:
        save(folder / f"gt/{stem}_gt_labelTrainIds.png", train_ids())


def acdc(root):
    for condition in ("fog", "night", "rain", "snow"):
        for split in ("train", "train_ref", "val", "val_ref"):
            _anonymised(root / "acdc", f"{condition}/{split}", labelled=split == "val")


def dark_zurich(root):
    for group in ("train/day", "train/twilight", "train/night", "val/night", "val_ref/day"):
        _anonymised(root / "dark_zurich", group, labelled=group == "val/night")


def camvid(root):
    for split in ("day/train", "day/val", "dusk/train", "dusk/val"):
        for name in ("a", "b"):
            photo(root / f"camvid/{split}/images/{name}.jpg")
            save(root / f"camvid/{split}/labels/{name}.png", encode(train_ids(11), range(11), 11))


def idda(root):
    for name in ("a", "b"):
        photo(root / f"simulator/idda/train/images/{name}.jpg")
        save(root / f"simulator/idda/train/labels/{name}.png", train_ids(11))


def class_folders(folder, names, ending="jpg"):
    for name in names:
        photo(folder / name / f"frame_0001.{ending}")


def numbered(count):
    return [f"class_{number:03}" for number in range(count)]


def office(root):
    for domain in ("amazon", "dslr", "webcam"):
        class_folders(root / "office31" / domain / "images", numbered(31))
    for domain in ("Art", "Clipart", "Real World"):
        class_folders(root / "OfficeHome" / domain, numbered(65))


def visda(root):
    class_folders(root / "visda2017/train", numbered(12), "png")
    class_folders(root / "visda2017/validation", numbered(12))
    (root / "visda2017/train/image_list.txt").write_text("class_000/frame_0001.png 0\n")


def imageclef(root):
    """Each list has another of the names in use, CRLF and its author's paths."""
    for letter, name in dict(c="c_list.txt", i="list/iList.txt", p="list/p.txt").items():
        lines = []
        for label in range(12):
            image = photo(root / f"imageclef/{letter}/photo {20 - label}.jpg")
            lines.append(f"/data/my sets/{letter}/{image.name} {label}\r\n")
        (root / "imageclef/list").mkdir(exist_ok=True)
        (root / "imageclef" / name).write_bytes("".join([*lines, "\r\n"]).encode())


def domainnet(root, names=None, domains=("clipart", "infograph")):
    names = names or numbered(345)[::-1]
    for domain in domains:
        class_folders(root / "domainnet" / domain, names)
        lines = [f"{domain}/{name}/frame_0001.jpg {i}\n" for i, name in enumerate(names)]
        (root / f"domainnet/{domain}_train.txt").write_text("".join(lines))
        (root / f"domainnet/{domain}_test.txt").write_text("".join(lines[:2]))


def digits(root):
    """Image n shows the digit n % 10."""
    rng, labels = np.random.default_rng(0), np.arange(20, dtype=np.uint8) % 10
    for name in ("MNIST/raw", "USPS", "SVHN"):
        (root / "digits" / name).mkdir(parents=True)
    for mnist, usps, svhn in (("train", "usps", "train"), ("t10k", "usps.t", "test")):
        images = rng.integers(256, size=(20, 28, 28), dtype=np.uint8)
        for kind, array in (("images-idx3", images), ("labels-idx1", labels)):
            header = np.array([0x800 + array.ndim, *array.shape], ">u4").tobytes()
            content = gzip.compress(header + array.tobytes())
            (root / f"digits/MNIST/raw/{mnist}-{kind}-ubyte.gz").write_bytes(content)
        lines = [
            " ".join([str(label + 1), *(f"{i}:{rng.uniform(-1, 1):.3f}" for i in range(1, 257))])
            for label in labels
        ]
        (root / f"digits/USPS/{usps}.bz2").write_bytes(bz2.compress("\n".join(lines).encode()))
        houses = rng.integers(128, size=(32, 32, 3, 20), dtype=np.uint8)
        houses[:, :, 0] = 255  # red
        ten_for_zero = np.where(labels == 0, 10, labels)[:, None]
        scipy.io.savemat(root / f"digits/SVHN/{svhn}_32x32.mat", dict(X=houses, y=ten_for_zero))


def write_all(root):
    for write in (gta5, synthia, cityscapes, acdc, dark_zurich, camvid, idda):
        write(root)
    for write in (office, visda, imageclef, domainnet, digits):
        write(root)
