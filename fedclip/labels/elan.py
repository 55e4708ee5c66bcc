"""ELAN's .eaf files: the annotations of one tier, on the time axis of the linked video."""

from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

from fedclip.errors import FedclipError, listing, suggest
from fedclip.files import read_bytes
from fedclip.labels.interval import Interval, label_files, required_path
from fedclip.settings import DataSettings
from fedclip.video.finder import is_video

Span = tuple[float, float]


def read(data: DataSettings) -> list[Interval]:
    intervals = []
    for file in label_files(required_path(data, "labels"), ".eaf"):
        try:
            intervals += _read_file(file, data.tier)
        except (ElementTree.ParseError, KeyError, ValueError, RecursionError) as error:
            raise FedclipError(f"{file} is not a whole ELAN file ({type(error).__name__}: {error})") from None
    return intervals


def _read_file(file: Path, wanted: str | None) -> list[Interval]:
    document = ElementTree.fromstring(read_bytes(file))
    tiers = {tier.attrib["TIER_ID"]: tier for tier in document.iter("TIER")}
    filled = [name for name, tier in tiers.items() if len(tier)]
    if wanted is None and len(filled) != 1:
        raise FedclipError(f"{file} has {len(filled)} tiers in use ({listing(filled, 30)}); choose one with data.tier")
    if wanted is not None and wanted not in tiers:
        raise FedclipError(f"{file} has no tier {wanted!r}; {suggest(wanted, tiers)}")
    media = {unquote(item.attrib["MEDIA_URL"]): item for item in document.iter("MEDIA_DESCRIPTOR")}
    linked = next(filter(is_video, media), None)
    video, offset = (linked, float(media[linked].get("TIME_ORIGIN", 0))) if linked else (file.stem, 0)
    span_of, intervals = _Spans(document), []
    for annotation in tiers[wanted or filled[0]].findall("ANNOTATION/*"):
        name = annotation.attrib["ANNOTATION_ID"]
        if label := annotation.findtext("ANNOTATION_VALUE", "").strip():
            start, end = ((time + offset) / 1000 for time in span_of(name))
            intervals.append(Interval(f"{file}, annotation {name}", video, label, start, end, "seconds"))
    return intervals


class _Spans:
    """The milliseconds of any annotation. Those without times of their own share their parent's evenly, as in ELAN."""

    def __init__(self, document: ElementTree.Element) -> None:
        slots = {slot.attrib["TIME_SLOT_ID"]: slot.get("TIME_VALUE") for slot in document.iter("TIME_SLOT")}
        self._times = {name: float(value) for name, value in slots.items() if value is not None}
        self._aligned: dict[str, tuple[str, str]] = {}
        self._referring: dict[str, tuple[str, list[str]]] = {}
        for tier in document.iter("TIER"):
            children: dict[str, list[str]] = defaultdict(list)
            for item in tier.iter("REF_ANNOTATION"):
                name, parent = item.attrib["ANNOTATION_ID"], item.attrib["ANNOTATION_REF"]
                children[parent].append(name)
                self._referring[name] = parent, children[parent]
            aligned = {
                item.attrib["ANNOTATION_ID"]: (item.attrib["TIME_SLOT_REF1"], item.attrib["TIME_SLOT_REF2"])
                for item in tier.iter("ALIGNABLE_ANNOTATION")
            }
            self._aligned |= aligned
            self._fill_slots(dict(aligned.values()))

    def _fill_slots(self, following: dict[str, str]) -> None:
        for first in following.keys() & self._times.keys():
            chain = [first, following[first]]
            while chain[-1] not in self._times and chain[-1] in following and len(chain) <= len(following):
                chain.append(following[chain[-1]])
            if chain[-1] in self._times:
                start, step = self._times[first], (self._times[chain[-1]] - self._times[first]) / (len(chain) - 1)
                self._times |= {slot: start + place * step for place, slot in enumerate(chain[:-1])}

    def __call__(self, name: str) -> Span:
        if name in self._aligned:
            first, last = self._aligned[name]
            return self._times[first], self._times[last]
        parent, siblings = self._referring[name]
        start, end = self(parent)
        place, step = siblings.index(name), (end - start) / len(siblings)
        return start + place * step, start + (place + 1) * step
