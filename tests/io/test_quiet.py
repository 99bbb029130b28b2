import logging
import threading
import warnings

import numpy as np
import pydicom
import pytest
from PIL import Image

from eyebundles.core.errors import InputError
from eyebundles.io.quiet import quietly
from eyebundles.oct.io.reading import read_scan
from scan_files import write_dicom


def test_only_the_reading_thread_is_silenced_and_nothing_stays_changed(caplog, recwarn):
    def read():
        with quietly():
            entered.set()
            leave.wait()
            warnings.warn("hidden", stacklevel=1)
            logging.getLogger("library").error("hidden")

    entered, leave, before = threading.Event(), threading.Event(), list(warnings.filters)
    with quietly():  # ends before the thread's block, which began later
        (thread := threading.Thread(target=read)).start()
        entered.wait()
    warnings.warn("shown", stacklevel=1)
    logging.getLogger("library").error("shown")
    leave.set()
    thread.join()
    assert [str(warning.message) for warning in recwarn] == caplog.messages == ["shown"]
    assert warnings.filters == before
    assert not [handler for handler in (*logging.root.handlers, logging.lastResort) if handler.filters]


@pytest.fixture
def scrambled(tmp_path):
    write_dicom(tmp_path / "a.dcm", np.zeros((2, 64, 64), np.uint8), (11.5, 3.9, 100))
    dataset = pydicom.dcmread(tmp_path / "a.dcm")
    dataset.update({"Manufacturer": "Carl Zeiss Meditec", "PixelData": pydicom.encaps.encapsulate([b"noise!"] * 2)})
    dataset.file_meta.TransferSyntaxUID = pydicom.uid.JPEG2000Lossless
    dataset.save_as(tmp_path / "a.dcm")
    return tmp_path / "a.dcm"


def test_frames_that_do_not_decode_are_explained_and_not_logged(scrambled, caplog):
    with pytest.raises(InputError, match="scramble them; export"):
        read_scan(scrambled)
    assert not caplog.records


def test_a_decoder_that_runs_out_of_memory_does_not_blame_the_file(scrambled, monkeypatch):
    def exhausted(*_, **__):
        raise MemoryError

    monkeypatch.setattr(Image, "open", exhausted)
    with pytest.raises((MemoryError, InputError)) as caught:
        read_scan(scrambled)
    assert MemoryError in (caught.type, type(caught.value.__cause__))
