import io
import logging
import os
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemm_tuner.files import limits
from gemm_tuner.files.csv_output import write_csv
from gemm_tuner.inputs.layers import read_layers, shapes
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import Config, DataType, Layer, Shape, Strategy, Variant

ROWS = "100,64,30,1\n196,8,576,3\n100,64,30,1\n"
HEADED = "M,N,K,B\n" + ROWS
LAYERS = [Layer(Shape(100, 64, 30, 1)), Layer(Shape(196, 8, 576, 3)), Layer(Shape(100, 64, 30, 1))]
SPELLINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last newline": str.strip,
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", "   "),
    "padded": lambda text: text.replace(",", " ,\t"),
    "quoted": lambda text: text.replace("64,", '"64" ,').replace("100", '"100"'),
    "decimal point": lambda text: text.replace("64", "64.0"),
    "decimal comma": lambda text: text.replace(",", ";").replace("64", "64,0"),
    "exponent": lambda text: text.replace("64", "6.400000000000000000e+01"),
    "blank rows": lambda text: text.replace("\n", "\n\n,,,\n  \n"),
    "trailing separators": lambda text: text.replace("\n", ",,\n"),
    "comment lines": lambda text: '# 1,2,3,4 "\n' + text.replace("\n", '\n #,"x\n'),
    "trailing comments": lambda text: text.replace("\n", " # first, of 3\n"),
    "comment cells": lambda text: text.replace("\n", ",# first, of 3\n"),
    "title": lambda text: "Shapes of ResNet-50, as exported\n\n" + text,
    "title in another encoding": lambda text: ("Größen\n" + text).encode("cp1252"),
    "title over semicolons": lambda text: "Shapes, by name, in order\n" + text.replace(",", ";"),
}


@pytest.fixture
def read(tmp_path):
    def read(content, *arguments):
        path = tmp_path / "shapes.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_layers(path, *arguments)

    return read


@pytest.mark.parametrize("text", [ROWS, HEADED], ids=["bare", "header"])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_layers(read, spelling, text):
    assert read(SPELLINGS[spelling](text)) == LAYERS


def test_columns_go_by_name_and_ignored_transposes_are_reported(read, caplog):
    text = "TransA, TransB, N, M, K, lda, batch\nfalse, false,  64 , 196 , 576 , 64 , 3\n"
    with caplog.at_level(logging.INFO):
        assert read(text) == [Layer(Shape(196, 64, 576, 3))]
    assert "transa, transb" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "k,m,n\n3,1,2",
        "2024 shapes,v2\nN (columns),M (rows),K\n2,1,3",
        "# n,m,k\n2,1,3",
        "#,n,m,k\n7,2,1,3",
        ",m,n,k,notes\n0,1,2,3",
        'm,n,k,notes\n1,2,3,"two\n# lines"',
        "rows,columns,depth,batches\n1,2,3,1",
    ],
)
def test_headers_as_people_write_them(read, text):
    assert read(text) == [Layer(Shape(1, 2, 3, 1))]


def test_joined_files_repeat_their_header(read):
    assert read(HEADED * 2) == LAYERS * 2
    assert read(HEADED.encode("utf-8-sig") * 2) == LAYERS * 2


def test_misspelt_column_is_pointed_out(read, caplog):
    with caplog.at_level(logging.INFO):
        assert read("m,n,k,batchs\n1,2,3,4") == [Layer(Shape(1, 2, 3, 1))]
    assert "ignored the columns batchs; with no column b, B is 1" in caplog.text


@pytest.mark.parametrize("above", ["", "M,N,K,B\n", "A title\n\n# a comment\n", HEADED])
@pytest.mark.parametrize(
    "row",
    [
        *("1O0,100,30,1", "l00,lOO,3O,l", "100,100,30", "100,,30,1", "100,100,30,1,7", "100"),
        *("0,100,30,1", "100,-4,30,1", "100,6.5,30,1", "1.000,100,30,1", '"1,000",100,30,1'),
        *("1e3,100,30,1", "#REF!,100,30,1", "M=1,N=2,K=3,B=4", "NaN,NaN,NaN,NaN"),
        *("100,100,30,100000001", "100;100;30;1", "m,100,30,1"),
    ],
)
def test_mistyped_row_is_an_error_naming_its_line(read, above, row):
    line = above.count("\n") + 1
    with pytest.raises(InputError, match=rf"shapes.csv, line {line}\b"):
        read(f"{above}{row}\n{ROWS}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m,n,b\n1,2,3", "line 1, header: expected a column k"),
        ("m,n,k,b,batch\n1,2,3,4,5", "expected one column for b; got 2"),
        ("m,n,k,lda\n100,30,64\n1,2,3,4", "line 2: expected 4 fields, as in the header; got 3"),
        ("m,n,k,b,count\n1,2,3,4,5\n100,30,1,5", "line 3: expected 5 fields"),
        ("m,n,k\n", "at least one data row"),
        ("", "at least one data row"),
        (b"PK\x03\x04\0\0", "binary data"),
        ('m,n,k,name\n1,2,3,"open\n4,5,6,x\n', "line 2: .*quotes in pairs"),
        ("m,n,k,data_type\n1,2,3,f64", "data_type: expected one of f32, f16, qasymm8; got 'f64'"),
        ("m,n,k,count\n1,2,3,0", "line 2, count"),
        ("m,n,k,count\n1,2,3,#DIV/0!", "line 2, count"),
        ("m,n,k,constant_rhs\n1,2,3,maybe", "expected 0, 1, false or true"),
        ("m,n,k,out_width\n10,2,3,4", "a divisor of m = 10; got 4"),
        ("operation,m,n,k\na,1,2,3\nTotal,1,2,3", "line 3: .*totals"),
        ("name,m,n,k\na,1,2,3\nTotal,1,2,3", "line 3: .*totals"),
        ("1,2,3,4\n" * (limits.MAX_LINES + 1), "at most 100000 lines"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_file_says_what_is_wrong(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_huge_file_is_refused_unread(tmp_path):
    path = tmp_path / "huge.csv"
    path.touch()
    os.truncate(path, limits.MAX_CSV_BYTES + 1)
    with pytest.raises(InputError, match="at most 512 MiB"):
        read_layers(path)


def test_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[ROWS], daemon=True).start()
    assert read_layers(pipe) == LAYERS


def test_optional_columns_describe_the_layer(read):
    text = (
        "Layer,M,N,K,Data Type,Count,constant_rhs,bias,variant,network\n"
        "scores,8,8,4,F16,12,FALSE,,,bert\n"
        "conv,8,8,4,,,,1.0,out_width=4 shared_rhs,\n"
    )
    shape = Shape(8, 8, 4)
    assert read(text) == [
        Layer(shape, DataType.F16, Variant(constant_rhs=False), 12, "scores", "bert"),
        Layer(shape, variant=Variant(bias=True, shared_rhs=True, out_width=4), name="conv"),
    ]


def test_another_type_drops_what_belongs_to_the_old_one(read):
    text = 'm,n,k,data_type,signed,bias,default_config\n1,2,3,qasymm8,1,1,"native 1,2,16"'
    assert read(text, "QASYMM8")[0].default_config == Config(Strategy.NATIVE, 1, 2, 16)
    assert read(text, "f16") == [Layer(Shape(1, 2, 3), DataType.F16, Variant(bias=True))]


def test_sources_of_every_kind_keep_their_order(tmp_path):
    (path := tmp_path / "mine.csv").write_text("1,2,3,4")
    layers = read_layers([(5, 6, 7), path, "BERT_tiny", LAYERS[0], np.array([9, 9, 9, 2])])
    assert [layer.shape.m for layer in layers] == [5, 1, 128, 128, 128, 100, 9]
    assert [layer.network for layer in layers[:3]] == ["", "mine", "bert_tiny"]
    assert read_layers(Shape(1, 2, 3)) == [Layer(Shape(1, 2, 3))]


@pytest.mark.parametrize("source", [(1, 2), (0, 2, 3), [(1.5, 2, 3)], [], None, "resnet5"])
def test_bad_source_is_an_input_error(source):
    with pytest.raises(InputError):
        read_layers(source)


NAMES = st.text("a1 ,;\t\"'#=+-@\né", max_size=8).map(str.strip)
SIZES = st.integers(1, limits.MAX_SIZE)
ANY_LAYER = st.builds(
    Layer,
    st.builds(Shape, SIZES, SIZES, SIZES, SIZES),
    st.sampled_from(DataType),
    st.builds(Variant, *[st.booleans()] * 6, st.integers(0, 1), st.booleans()),
    st.integers(1, 2000),
    NAMES,
    NAMES,
    st.sampled_from([None, Config(Strategy.RESHAPED, 4, 4, 8, 2, 16, 1, 0, 1, 1)]),
    NAMES,
)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(ANY_LAYER, min_size=1, max_size=3))
def test_printed_layers_read_back_the_same(tmp_path_factory, layers):
    write_csv(shapes(layers), text := io.StringIO())
    (path := tmp_path_factory.getbasetemp() / "printed.csv").write_text(text.getvalue(), "utf-8")
    assert read_layers(path) == layers


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*'mnkb019,,,;\t "#.\n\n\r-', "m,n,k\n", "1,2,3,4\n"])))
def test_any_text_gives_layers_or_an_input_error(tmp_path_factory, pieces):
    (path := tmp_path_factory.getbasetemp() / "fuzzed.csv").write_text("".join(pieces))
    try:
        layers = read_layers(path)
    except InputError as error:
        assert "fuzzed.csv" in str(error)
    else:
        assert min(min(layer.shape) for layer in layers) >= 1


def test_acls_tuner_csv_is_a_source_whose_batch_size_can_be_set(tmp_path):
    key = "gemm_mm_reshaped_only_rhs_t_no_pad_y_3do_f32_14_64_288_14_2_2_4_8_true_g610_MP2"
    (path := tmp_path / "acl_tuner.csv").write_text(f"lws\n{key};8;1;1\n")
    layers = read_layers(path, dims={"batch": [1, 4]})
    assert [layer.shape for layer in layers] == [(196, 64, 288, 1), (196, 64, 288, 4)]
    assert layers[0].tuner_key == key


@pytest.mark.parametrize("column", ["type", "dtype"])
def test_data_types_are_read_under_other_names(read, column):
    cells = ("fp16", "Float16", "fp32", "uint8", "int8", "")
    layers = read(f"m,n,k,{column}\n" + "".join(f"1,2,3,{cell}\n" for cell in cells))
    assert [x.data_type for x in layers] == ["f16", "f16", "f32", "qasymm8", "qasymm8", "f32"]
    assert [x.variant.signed for x in layers] == [False] * 4 + [True, False]
    with pytest.raises(InputError, match=r"line 2, .*type: expected one of f32.*bf16"):
        read(f"m,n,k,{column}\n1,2,3,bf16\n")


def test_type_column_that_holds_something_else_is_ignored(read, caplog):
    caplog.set_level(logging.INFO)
    assert read("m,n,k,type\n1,2,3,conv\n") == [Layer(Shape(1, 2, 3))]
    assert "ignored the columns type" in caplog.text
