"""Records in each format, as instruments and spreadsheets save them."""

import tracemalloc

import nptdms
import numpy as np
import pytest
import pyuff
import scipy.io
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from linked import RIG, joined, rig_with

from impactd.drivers.files.records import open_record, write_record
from impactd.drivers.files.resample import resample
from impactd.models.block import Block
from impactd.models.errors import InputError
from impactd.models.rig import LoadCell

RATE_HZ = 50_000
MM = np.random.default_rng(0).uniform(-1, 1, (40, 4)).round(4)
TIMES_S = np.arange(len(MM)) / RATE_HZ
NAMES = RIG.sensor_names
HEADER = "time_s,s1_mm,s2_mm,s3_mm,s4_mm\n"


def rows(times=TIMES_S, values=MM, time_format=".5f", value_format=".4f"):
    return "".join(
        ",".join([format(time, time_format), *(format(v, value_format) for v in row)]) + "\n"
        for time, row in zip(times, values, strict=True)
    )


CLEAN = HEADER + rows()


def mapped(*columns, **sensor_keys):
    sensors = (
        sensor.model_copy(update={"column": column, **sensor_keys})
        for sensor, column in zip(RIG.sensors, columns, strict=True)
    )
    return RIG.model_copy(update={"sensors": tuple(sensors)})


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (tmp_path / "blow.csv").write_bytes(text.encode(encoding))
        return tmp_path / "blow.csv"

    return save


def assert_reads(path, rig=RIG, expected=MM, atol=1e-6, **options):
    recording = open_record(path, rig, **options)
    assert recording.file_rate_hz == RATE_HZ
    blocks = list(recording.blocks())
    np.testing.assert_allclose(joined(blocks), expected, atol=atol)
    assert (blocks[0].samples.dtype, blocks[-1].end) == (np.float32, len(expected))
    assert recording.fraction_read == 1


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank lines": CLEAN.replace("\n", "\n \n") + ",,,,\n",
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted": "".join(f'"{line}"\n'.replace(",", '","') for line in CLEAN.splitlines()),
    "last column empty": CLEAN.replace("\n", ",\n"),
    "notes": HEADER.replace("\n", ",note\n") + rows().replace("\n", ",fine\n"),
    "signs and exponents": HEADER + rows(time_format="+.6E", value_format="+.6E"),
    "typographic minus": CLEAN.replace("-", "−"),
    "preamble": "Model,XY 100\nScale,0.5,0.5,0.5,0.5\nPoints,40\n\n" + CLEAN,
    "group names": "clock,heads,,,\n" + CLEAN,
    "words": "Time (s),S1 [mm],S2 deflection [mm],S3 [mm],S4 [mm]\n" + rows(),
    "reordered": "s4,s3,s2,s1,t\n" + rows(MM[:, 3], np.c_[MM[:, 2::-1], TIMES_S], ".4f", ".5f"),
    "units in names": "t_ms,s1_um,s2_µm,s3_m,s4_mm\n"
    + rows(1e3 * TIMES_S, MM * [1e3, 1e3, 1e-3, 1], value_format=".7f"),
    "unit row": "Zeit,s1,s2,s3,s4\n(us),(µm),(µm),(µm),(µm)\n\n" + rows(1e6 * TIMES_S, 1e3 * MM),
    "start and increment": "X,s1,s2,s3,s4,Start,Increment,\nSequence,mm,mm,mm,mm,-1e-3,2e-5\n"
    + rows(range(40), time_format="d").replace("\n", ",\n"),
    "rate in the preamble": "Sample rate (kHz),50\nrow,s1,s2,s3,s4\n"
    + rows(range(40), time_format="d"),
    "no names": rows(),
    "from before the trigger": HEADER + rows(TIMES_S - 2e-4),
}


@pytest.mark.parametrize("text", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_text_as_people_save_it(saved, text):
    assert_reads(saved(text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_excels_byte_order_marks(saved, encoding):
    assert_reads(saved(SAME_AS_CLEAN["units in names"], encoding))


REFUSED = {
    "no column for s3; the file has time_s, s1_mm": CLEAN.replace("s3_mm", "other"),
    r"columns 2 \(s1_mm\) and 3 \(s1_um\)": CLEAN.replace("s2_mm", "s1_um"),
    "s2 is in 'v', which is not a length": CLEAN.replace("s2_mm", "s2_V"),
    "line 42, column s2_mm: 'true'": HEADER + rows(value_format=".20f") + "0.0008,1,true,1,1\n",
    "line 42, column s2_mm: '#DIV/0!'": CLEAN + "0.0008,1,#DIV/0!,1,1\n",
    r"line 2, column s1_mm: '\(0.1\)'": HEADER + "0,(0.1),(0.1),(0.1),(0.1)\n" + rows(),
    "line 42 is cut off": CLEAN + "0.0008,1,0.\n",
    "line 42 has 9 fields for 5": CLEAN + "0.0008,1,5,1,5,1,5,1,5\n",
    "line 42 has 6 fields": CLEAN + "0.0008,1,1,1,1,1\n0.00082,1,1,1\n",
    "one decimal mark": CLEAN.replace(",", ";") + "0.0008;1,500;1;1;1\n",
    "runs backward after 0.00078 s": CLEAN + rows(),
    "time is missing after 0.00078 s": CLEAN + ",1,1,1,1\n",
    "not evenly spaced": HEADER + rows(TIMES_S + 200 * TIMES_S**2 * 5, time_format=".9f"),
    "states no sample rate": "row,s1,s2,s3,s4\n" + rows(range(40), time_format="d"),
    "50 Hz is too far from 50000 Hz": "time,s1,s2,s3,s4\n" + rows(1e3 * TIMES_S),
    "no samples": HEADER,
    "is empty": "",
    "not text": "PK\3\4\0\0\1\2",
}


@pytest.mark.parametrize("cause, text", REFUSED.items(), ids=REFUSED)
def test_bad_text_is_refused_with_its_place(saved, cause, text):
    with pytest.raises(InputError, match=f"blow.csv: .*{cause}"):
        list(open_record(saved(text), RIG, rate_hz=RATE_HZ).blocks())


def test_micrometres_in_another_encoding_are_not_taken_for_metres(saved):
    with pytest.raises(InputError, match="s1 is in .* not a length"):
        open_record(saved(CLEAN.replace("s1_mm", "s1 [µm]"), "cp1252"), RIG)


def test_blank_and_infinite_cells_are_invalid(saved):
    text = HEADER + "-0.00002,,nan,inf,n/a\n" + rows()
    assert_reads(saved(text), expected=np.r_[np.full((1, 4), np.nan), MM])


def test_the_rig_file_maps_columns_and_volts(saved):
    path = saved("Time,CH1,CH2,CH3,CH4\ns,mV,mV,mV,mV\n" + rows(values=500 * MM[:, ::-1]))
    assert_reads(path, mapped("CH4", "CH3", "CH2", "CH1", mm_per_unit=2))
    assert_reads(path, mapped("CH4", "CH3", "CH2", "CH1", kind="piezo"), MM / 2)


def test_the_force_column(saved):
    path = saved(HEADER.replace("\n", ",Force (kN)\n") + rows().replace("\n", ",1.5\n"))
    with_cell = RIG.model_copy(update={"load_cell": LoadCell(newtons_per_unit=7)})
    assert_reads(path)
    assert_reads(path, expected=np.c_[MM, np.full(40, 1500)], with_force=True)
    assert_reads(path, with_cell, np.c_[MM, np.full(40, 1500)])
    assert open_record(path, with_cell).has_force

    path = saved(CLEAN)
    assert_reads(path, with_force=True)
    assert_reads(path, with_cell, np.c_[MM, np.full(40, np.nan)])
    assert not open_record(path, with_cell).has_force


def test_a_jump_in_time_is_a_gap(saved):
    kept = np.r_[0:10, 11:20, 30:40]
    blocks = open_record(saved(HEADER + rows(TIMES_S[kept], MM[kept])), RIG).blocks()
    assert [(block.first, block.end) for block in blocks] == [(0, 10), (11, 20), (30, 40)]


@pytest.mark.parametrize(
    "rate_hz, start_s, time_format",
    [
        (48_000, 0, ".5f"),
        (80_000, 0, ".5f"),
        (50_000, 0, ".4f"),
        (50_000, 9.9, "g"),
        (50_000, 1.8e9, ".6f"),
    ],
)
def test_rounded_times_are_neither_gaps_nor_another_rate(saved, rate_hz, start_s, time_format):
    times_s = start_s + np.arange(8000) / rate_hz
    recording = open_record(saved(HEADER + rows(times_s, np.ones((8000, 4)), time_format)), RIG)
    assert recording.file_rate_hz == rate_hz
    assert list(recording.blocks())[-1].end == 8000


def save_tdms(path, values=MM):
    properties = {"wf_increment": 1 / RATE_HZ, "unit_string": "um"}
    with nptdms.TdmsWriter(path) as writer:
        for part in np.array_split(1e3 * values, 2):
            columns = reversed(list(zip(NAMES, part.T.copy(), strict=True)))
            writer.write_segment([nptdms.ChannelObject("g", *c, properties) for c in columns])


def save_uff(path, binary=0, func_type=1):
    functions = [
        pyuff.prepare_58(
            binary=binary,
            func_type=func_type,
            rsp_ent_name=name,
            rsp_node=1,
            rsp_dir=3,
            ref_node=1,
            ref_dir=3,
            x=TIMES_S,
            data=values / 1e3,
            abscissa_spacing=1,
            abscissa_spec_data_type=17,
            ordinate_spec_data_type=8,
            orddenom_spec_data_type=0,
            ordinate_axis_units_lab="m",
        )
        for name, values in zip(NAMES, MM.T, strict=True)
    ]
    pyuff.UFF(str(path)).write_datasets(functions, mode="add")


BY_NAME = dict(zip(NAMES, MM.T, strict=True))
WRITERS = {
    "own.csv": lambda path: write_record(path, RIG, MM, RATE_HZ),
    "float.WAV": lambda path: soundfile.write(path, MM, RATE_HZ, "FLOAT"),
    "24-bit.wav": lambda path: soundfile.write(path, MM / 2, RATE_HZ, "PCM_24"),
    "a.tdms": save_tdms,
    "text.uff": save_uff,
    "binary.unv": lambda path: save_uff(path, binary=1),
    "vectors.mat": lambda path: scipy.io.savemat(path, BY_NAME | {"time": TIMES_S}),
    "struct.mat": lambda path: scipy.io.savemat(path, {"run": BY_NAME | {"Fs": RATE_HZ}}),
    "rows.mat": lambda path: scipy.io.savemat(path, {"data": MM.T, "dt": 1 / RATE_HZ}),
    "time first.npy": lambda path: np.save(path, np.c_[TIMES_S, MM]),
    "fields.npy": lambda path: np.save(
        path, np.rec.fromarrays([*MM.T, TIMES_S], names=[*NAMES, "t"])
    ),
    "a.npz": lambda path: np.savez(path, samples=MM, sample_rate_hz=RATE_HZ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_reads(tmp_path / name, assumed_rate_hz=123)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("kept", [0.1, 0.6, 0.9])
def test_a_file_that_is_cut_off_is_never_read_in_silence(tmp_path, name, kept, caplog):
    WRITERS[name](path := tmp_path / name)
    data = path.read_bytes()
    cut = int(kept * len(data))
    path.write_bytes(data[: data.rindex(b"\n", 0, cut) + 9 if name.endswith("csv") else cut])
    if name.endswith("csv"):  # It promises no length.
        list(open_record(path, RIG).blocks())
        assert "ends inside a line" in caplog.text
        return
    with pytest.raises(InputError, match=name):
        list(open_record(path, RIG).blocks())


def test_unnamed_channels_are_chosen_by_number(tmp_path):
    np.save(path := tmp_path / "five.npy", np.c_[MM[:, 0], MM])
    with pytest.raises(InputError, match="5 unnamed channels, and the rig has 4"):
        open_record(path, RIG, assumed_rate_hz=RATE_HZ)
    assert_reads(path, mapped("2", "3", "4", "5"), assumed_rate_hz=RATE_HZ)


def test_integer_wav_of_a_piezo_is_in_full_scales(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", MM, RATE_HZ, "PCM_16")
    assert_reads(path, rig_with(kind="piezo"), atol=1e-4)


def test_files_without_a_time_record_say_so(tmp_path):
    save_uff(tmp_path / "spectrum.uff", func_type=9)
    with nptdms.TdmsWriter(tmp_path / "lines.tdms") as writer:
        writer.write_segment([nptdms.ChannelObject("g", "s1", np.ones(9, np.uint8))])
    for name in "spectrum.uff", "lines.tdms":
        with pytest.raises(InputError, match="holds no .*time record"):
            open_record(tmp_path / name, RIG)


def test_pickles_are_not_loaded(tmp_path):
    np.savez(tmp_path / "a.npz", samples=np.array([{}]))
    with pytest.raises(InputError, match="NumPy archive of numbers"):
        open_record(tmp_path / "a.npz", RIG)


@pytest.mark.parametrize("name", ["long.csv", "long.wav", "long.npy"])
def test_a_long_recording_streams_with_progress(tmp_path, name):
    path, values = tmp_path / name, np.zeros((1_000_000, 4), np.float32)
    if name == "long.csv":
        path.write_text("s1,s2,s3,s4\n" + "0.5,0.5,0.5,0.5\n" * 150_000)
    elif name == "long.wav":
        soundfile.write(path, values, RATE_HZ, "FLOAT")
    else:
        np.save(path, values)
    tracemalloc.start()
    try:
        recording = open_record(path, RIG, assumed_rate_hz=RATE_HZ)
        fractions = [recording.fraction_read for _ in recording.blocks()]
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert fractions == sorted(fractions) and fractions[0] < 0.1 and fractions[-1] == 1
    assert peak_bytes < 6e6


def tone(rate_hz, first, end):
    times_s = np.arange(first, end)[:, None] / rate_hz
    return (30 + np.sin(2 * np.pi * 700 * times_s)).astype(np.float32)


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(
    from_hz=st.sampled_from([10_000, 44_100, 48_000, 49_140, 100_000, 500_000]),
    cuts=st.sets(st.integers(1, 5999), max_size=6),
)
def test_resampling_keeps_time_and_stand_off_however_the_input_is_cut(from_hz, cuts):
    edges = [0, *sorted(cuts), 6000]
    blocks = [Block(a, tone(from_hz, a, b)) for a, b in zip(edges, edges[1:], strict=False)]
    out = list(resample(blocks, from_hz, RATE_HZ))
    assert [block.first for block in out] == [0, *(block.end for block in out[:-1])]
    assert abs(out[-1].end - 6000 * RATE_HZ / from_hz) <= RATE_HZ / from_hz + 1
    np.testing.assert_allclose(
        joined(out)[60:-60], tone(RATE_HZ, 0, out[-1].end)[60:-60], atol=3e-3
    )


def test_resampling_keeps_gaps_and_invalid_samples():
    before = tone(100_000, 0, 1000)
    before[500:510] = np.nan
    out = list(resample([Block(0, before), Block(3001, tone(100_000, 3001, 4000))], 1e5, 5e4))
    present = np.concatenate([np.arange(block.first, block.end) for block in out])
    np.testing.assert_array_equal(present, np.r_[0:500, 1501:2000])
    np.testing.assert_array_equal(present[np.isnan(joined(out)[:, 0])], np.r_[250:255])


def test_a_record_at_another_rate_is_resampled(tmp_path):
    write_record(tmp_path / "fast.csv", RIG, np.tile(tone(125_000, 0, 1000), 4), 125_000)
    recording = open_record(tmp_path / "fast.csv", RIG, rate_hz=RATE_HZ)
    assert (recording.file_rate_hz, recording.sample_rate_hz) == (125_000, RATE_HZ)
    expected = tone(RATE_HZ, 20, 380)[:, 0]
    np.testing.assert_allclose(joined(recording.blocks())[20:380, 0], expected, atol=1e-3)
