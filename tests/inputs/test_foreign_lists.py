"""Lists of shapes as other tools write them."""

import pytest

from gemm_tuner.inputs.configs import read_any_configs
from gemm_tuner.inputs.layers import read_layers
from gemm_tuner.problem.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(text, data_type=None):
        (path := tmp_path / "list.csv").write_text(text)
        return read_layers(path, data_type)

    return read


def types(layers):
    return [f"{x.data_type} {x.variant}".strip() for x in layers]


SPELLINGS = {
    "f32": "torch.float f32_r np.float32 CUDA_R_32F single DT_FLOAT tensor(float) f32:row",
    "f16": "torch.float16 torch.half f16_r f16:column cutlass::half_t at::kHalf HIP_R_16F FP16 "
    "rocblas_datatype_f16_r dtype('float16')",
    "qasymm8": "np.uint8 u8_r torch.quint8 QAsymmU8 uint8_t",
    "qasymm8 signed": "torch.int8 i8_r s8:row QASYMM8_SIGNED CUDA_R_8I DataType::QAsymmS8",
}


@pytest.mark.parametrize("column", ["dtype", "q_dtype_w", "precision", "A", "B"])
@pytest.mark.parametrize("meaning", SPELLINGS)
def test_column_of_types_is_told_by_what_it_holds(read, column, meaning):
    rows = [f"1,2,3,{name}" for name in SPELLINGS[meaning].split()]
    assert types(read("\n".join([f"m,n,k,{column}", *rows]))) == [meaning] * len(rows)


@pytest.mark.parametrize(
    "name", ["bf16_r", "torch.float8_e4m3fn", "f32_c", "tf32:row", "f64", "f61"]
)
def test_type_that_acl_lacks_is_refused_unless_overridden(read, name):
    text = f"m,n,k,precision\n1,2,3,f16\n1,2,3,{name}"
    with pytest.raises(InputError, match=rf"line 3, precision: expected one of .*{name}'; -d"):
        read(text)
    assert types(read(text, "f32")) == ["f32", "f32"]


@pytest.mark.parametrize("header", ["input_type,output_type", "type,type", "dtype,data_type"])
def test_columns_that_disagree_are_settled_by_the_option(read, header):
    text = f"m,n,k,{header}\n1,2,3,i8_r,i8_r\n1,2,3,i8_r,f32_r"
    with pytest.raises(InputError, match=r"line 3: expected one data type; got .*i8_r and .* -d"):
        read(text)
    assert types(read(text, "qasymm8")) == ["qasymm8 signed"] * 2
    assert types(read(text, "f16")) == ["f16"] * 2


def test_a_word_among_names_makes_no_column_of_types(read):
    assert types(read("m,n,k,note\n1,2,3,half\n1,2,3,first\n1,2,3,last")) == ["f32"] * 3


def test_cutlass_profiler_csv_is_read(read, caplog):
    text = (
        "Problem,Provider,Operation,Status,m,n,k,A,B,C,D,alpha,batch_count,accum,cta_m,Runtime\n"
        "1,CUTLASS,cutlass_s1688gemm_f16,success,96,64,128,f16:row,f16:column,f16:column,"
        "f16:column,1,4,f32,256,0.01"
    )
    assert [(x.shape, x.data_type) for x in read(text)] == [((96, 64, 128, 4), "f16")]
    assert "M = 64 and N = 96" in caplog.text


def test_counts_is_count(read):
    assert read("m,n,k,Counts\n1,2,3,7")[0].count == 7


@pytest.mark.parametrize(
    ("columns", "values", "is_column_major"),
    [
        ("lda,ldb,ldc", "24,27,24", True),
        ("ldc", "32", True),
        ("lda,ldb,ldc", "27,900,900", False),
        ("lda,ldb,ldc", "1024,1024,1024", False),
        ("lda,ldb", "24,27", True),
        ("transA,transB,lda,ldb", "T,N,27,27", True),
        ("TransposeLHS,TransposeRHS,lda,ldb", "true,true,24,27", False),
        ("ldc", "auto", False),
    ],
)
def test_column_major_list_is_pointed_out(read, caplog, columns, values, is_column_major):
    assert read(f"m,n,k,{columns}\n24,900,27,{values}")[0].shape == (24, 900, 27, 1)
    assert ("line 2" in caplog.text and "M = 900 and N = 24" in caplog.text) == is_column_major


ROW = "gemm_mm_reshaped_only_rhs_t_no_pad_y_f32_96_64_128_1_2_2_4_8_true_g610_MP2;8;2;1"


@pytest.mark.parametrize(
    "text", [f"sep=;\r\nlws\r\n{ROW}", f'"sep=;"\n{ROW}', f"sep=,\nlws,,,\n{ROW.replace(';', ',')}"]
)
def test_tuner_csv_may_tell_excel_its_separator(read, text):
    assert [x.shape for x in read(text)] == [(96, 64, 128, 1)]
    with pytest.raises(InputError, match=f"line {len(text.splitlines()) + 1}: expected key;x;y;z"):
        read(f"{text}\ntorn_row")


def test_tuner_csv_may_have_been_through_floats(read):
    assert read(ROW.replace(";8;2;1", ";8.0;2.00E+00;1")) == read(ROW)


def test_old_tuner_csv_is_recognised(read):
    old = "some_kernel_f32_40_40_8;1;4;2\n"
    with pytest.raises(InputError, match="an ACL tuner file with no GEMM that we know"):
        read(old)
    assert len(read(old + ROW)) == 1


def test_configs_are_read_as_they_are_printed(tmp_path):
    printed = ["native 1,4,4", "reshaped_rhs_only 4,4,4,1,1,1,0", "reshaped 4,4,4,1,3,1,1,1,0"]
    (path := tmp_path / "configs.csv").write_text("\n".join(printed))
    assert list(map(str, read_any_configs(path))) == printed
    path.write_text("native 1,4,4\nnative 1,4")
    with pytest.raises(InputError, match="line 2: expected a strategy and its fields"):
        read_any_configs(path)
