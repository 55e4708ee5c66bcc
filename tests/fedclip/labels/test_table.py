import pytest

from fedclip import FedclipError, files
from fedclip.data import classes
from fedclip.data.dataset import load_dataset
from fedclip.labels import read_labels
from tests.helpers import table_config

CLEAN = [("a.mp4", 1.5, 62.25, "wave"), ("b.mp4", 0, 3, "señal")]


def rows(config):
    return [(item.video, item.start, item.end, item.label) for item in read_labels(config.data)]


@pytest.mark.parametrize(
    "text",
    [
        "video,start,end,label\na.mp4,1.5,62.25,wave\nb.mp4,0,3,señal",
        "\ufeffVideo; Start ;END;Label\r\na.mp4;1,5;62,25;wave\r\n;;;\r\nb.mp4;0;3;señal\r\n",
        "label\tvideo\tstart\tend\t\nwave\ta.mp4\t00:00:01.50\t1:02,25\t\n\nseñal\tb.mp4\t0\t3\t\n",
        'My labels, week 3\n\nvideo, start, end, label\n"a.mp4", "1,5", 62.25, wave \nb.mp4,0,3,señal\n',
        "sep=;\rvideo;start;end;label;note\ra.mp4;1.5;62.25;wave\rb.mp4;0;3E+00;señal;x,y\r",
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert rows(table_config(tmp_path, text)) == CLEAN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("video,start,end,label\na,1,2,x\na,5,2,x\n", r"labels\.csv:3: the interval ends before it starts"),
        ("video,start_frame,end_frame,label\na,5,4,x\n", r"labels\.csv:2: .*before its start"),
        ("video,start,end,label\na,1,5,2,5,x\n", ":2: more cells than the header"),
        ("video,start,end,label\na,nan,2,x\n", "'nan' is not a time"),
        ("video,start,end,label\na,1,2,\n", "the label is empty"),
        ('video,start,end,label\na,1,2,"x\nb,1,2,y\n', "closing quote"),
        ("video;start_frame;end_frame;label\na;1;1.000;x\n", "'1.000' is not a frame number"),
        ("video,begin,end,label\na,1,2,x\n", "no column 'start'.*data.columns.start"),
        ("video,start,end,label,Label\na,1,2,x,y\n", "two columns called 'label'"),
        ("video,start,end,label,split\na,1,2,x,dev\n", "train, val or test"),
        ("video,start,end,label\na,1,2,señal\n".encode("cp1252"), "save it as UTF-8"),
        ("video,start,end,label\n".encode("utf-16"), "save it as UTF-8"),
        ("\n", "is empty"),
    ],
)
def test_a_fault_is_named(tmp_path, text, message):
    with pytest.raises(FedclipError, match=message):
        read_labels(table_config(tmp_path, text).data)


def test_boris_needs_only_settings(tmp_path):
    text = (
        "Observation id\tMedia file name\tBehavior\tBehavior type\tStart (s)\tStop (s)\n"
        "1\tC:/lab/a.mp4\tgroom\tSTATE\t1.000\t2.500\n1\tC:/lab/a.mp4\tpeck\tPOINT\t3.000\tNA\n"
    )
    columns = {"video": "Media file name", "label": "Behavior", "start": "Start (s)", "end": "Stop (s)"}
    config = table_config(tmp_path, text, data__columns=columns, data__where={"Behavior type": "STATE"})
    assert rows(config) == [("C:/lab/a.mp4", 1, 2.5, "groom")]


def test_frames_are_inclusive_and_count_from_the_base(tmp_path):
    config = table_config(tmp_path, "video,start_frame,end_frame,label\na,1,10,x\n", data__frame_base=1)
    assert rows(config) == [("a", 0, 10, "x")]


def test_spellings_of_one_class_are_joined_and_reported(tmp_path):
    text = "video,start,end,label\na,0,1,Wave\na,1,2,wave\nb,0,1,wave\n"
    dataset = load_dataset(table_config(tmp_path, text), labels_only=True)
    assert dataset.classes == ["wave"]
    assert "'Wave' and 'wave' are taken as one class" in dataset.problems[0]


def test_limits_are_refused_by_name(tmp_path):
    text = "video,start,end,label\n" + "".join(f"a,0,1,c{number}\n" for number in range(classes.MAX_CLASSES + 1))
    config = table_config(tmp_path, text)
    with pytest.raises(FedclipError, match="10001 classes"):
        load_dataset(config, labels_only=True)
    with config.data.labels.open("ab") as file:
        file.truncate(files.MAX_TEXT_BYTES + 1)
    with pytest.raises(FedclipError, match="limit for such a file is 256 MB"):
        read_labels(config.data)
