"""Matmuls with weights and between inputs, and Einsum."""

from sweep import case

MATMUL = "y = MatMul(a, b)"
BY_ROWS = "y = Gemm<transB = 1>(a, b)"
GRAM = "t = Transpose(a); y = MatMul(t, a)"


def einsum(equation: str, operands: str = "a, b") -> str:
    return f'y = Einsum<equation = "{equation}">({operands})'


CASES = [
    case("linear_tiny", MATMUL, a="f32[n=4,16]", b="const f32[16,16]"),
    case("linear_one_row", MATMUL, a="f32[n=1,2048]", b="const f32[2048,2048]"),
    case("linear_batch_32", MATMUL, a="f32[n=32,1024]", b="const f32[1024,1000]"),
    case("linear_tokens", MATMUL, a="f32[b=2,n=128,768]", b="const f32[768,3072]"),
    case("linear_points", MATMUL, a="f32[n=200000,3]", b="const f32[3,3]"),
    case("linear_one_column", MATMUL, a="f32[n=8192,256]", b="const f32[256,1]"),
    case("linear_f16", MATMUL, a="f16[n=256,1024]", b="const f16[1024,1024]", tolerance=4e-3),
    case("linear_f16_one_row", MATMUL, a="f16[n=1,2048]", b="const f16[2048,2048]", tolerance=4e-3),
    case("linear_f64", MATMUL, a="f64[n=256,512]", b="const f64[512,512]"),
    case("weights_on_the_left", MATMUL, a="const f32[512,512]", b="f32[512,n=784]"),
    case("square_64", MATMUL, a="f32[m=64,k=64]", b="f32[k=64,n=64]"),
    case("square_1000", MATMUL, a="f32[m=1000,k=1000]", b="f32[k=1000,n=1000]"),
    case("square_2048", MATMUL, a="f32[m=2048,k=2048]", b="f32[k=2048,n=2048]"),
    case("square_f16", MATMUL, a="f16[m=512,k=512]", b="f16[k=512,n=512]", tolerance=4e-3),
    case("square_f64", MATMUL, a="f64[m=512,k=512]", b="f64[k=512,n=512]"),
    case("square_i32", MATMUL, a="i32[m=256,k=256]", b="i32[k=256,n=256]"),
    case("one_query", BY_ROWS, a="f32[m=1,384]", b="f32[n=65536,384]"),
    case("four_queries", BY_ROWS, a="f32[m=4,384]", b="f32[n=32768,384]"),
    case("many_queries", BY_ROWS, a="f32[m=100,384]", b="f32[n=10000,384]"),
    case("vector_by_matrix", MATMUL, a="f32[k=4096]", b="f32[k=4096,n=4096]"),
    case("few_rows_by_matrix", MATMUL, a="f32[m=8,k=2048]", b="f32[k=2048,n=2048]"),
    case("matrix_by_vector", MATMUL, a="f32[m=4096,k=4096]", b="f32[k=4096]"),
    case("deep", MATMUL, a="f32[16,k=262144]", b="f32[k=262144,16]"),
    case("deep_and_narrow", MATMUL, a="f32[4,k=262144]", b="f32[k=262144,4]"),
    case("outer", MATMUL, a="f32[m=2048,1]", b="f32[1,n=2048]"),
    case("gram_of_columns", GRAM, a="f32[n=20000,128]"),
    case("gram_of_channels", "y = Gemm<transB = 1>(a, a)", a="f32[64,n=65536]"),
    case("gram_of_rows", "y = Gemm<transB = 1>(a, a)", a="f32[n=1500,256]"),
    case("batch_of_heads", MATMUL, a="f32[b=24,n=197,n=197]", b="f32[b=24,n=197,64]"),
    case("batch_of_4x4", MATMUL, a="f32[n=50000,4,4]", b="f32[n=50000,4,4]"),
    case("batch_of_vectors", MATMUL, a="f32[n=512,1,k=200]", b="f32[n=512,k=200,64]"),
    case(
        "einsum_scores", einsum("bqhd,bkhd->bhqk"), a="f32[b=2,q=256,8,64]", b="f32[b=2,k=256,8,64]"
    ),
    case("einsum_masks", einsum("bqc,bchw->bqhw"), a="f32[1,q=100,256]", b="f32[1,256,h=96,w=96]"),
    case("einsum_graph", einsum("nctv,vw->nctw"), a="f32[n=2,64,t=300,25]", b="f32[25,25]"),
    case("einsum_chain", einsum("ij,jk,k->i", "a, a, b"), a="f32[n=512,n=512]", b="f32[n=512]"),
    case("einsum_dots", einsum("nd,nd->n"), a="f32[n=8192,128]", b="f32[n=8192,128]"),
    case("einsum_triangle", einsum("ikc,jkc->ijc"), a="f32[n=96,n=96,32]", b="f32[n=96,n=96,32]"),
    case(
        "einsum_bilinear", einsum("ni,oij,nj->no", "a, w, a"), a="f32[n=256,64]", w="f32[32,64,64]"
    ),
]
