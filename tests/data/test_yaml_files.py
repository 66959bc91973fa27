import pytest

from ascend3d.yaml_files import load_yaml

LAUGHS = "a0: &a0 [1, 1]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
CHAIN = "a0: &a0 [1]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 99))


@pytest.fixture
def load(tmp_path):
    def write_and_load(text, encoding="utf-8"):
        (tmp_path / "file.yaml").write_bytes(text.encode(encoding))
        return load_yaml(tmp_path / "file.yaml")

    return write_and_load


def test_numbers_are_read_as_people_write_them(load):
    values = load("[1e-3, 1.6E1, -.5, +4, 5., 032, 08, 16_000, 0x10, -.inf, 1:30, 2024-13-01, '7']")
    expected = [
        0.001,
        16.0,
        -0.5,
        4,
        5.0,
        32,
        8,
        16000,
        16,
        float("-inf"),
        "1:30",
        "2024-13-01",
        "7",
    ]
    assert [(type(value), value) for value in values] == [(type(v), v) for v in expected]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_files_anchors_and_merges(load, encoding):
    text = "# 配置\r\na: &a {x: 1, z: True}\r\nb:\r\n  <<: *a\r\n  x: 2\r\n"
    assert load(text, encoding) == {"a": {"x": 1, "z": True}, "b": {"x": 2, "z": True}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: [1, 2\nc: 3", "line 3: .*on line 2"),
        ("a:\u00a0\n  b: 1", "line 1 has a no-break space"),
        ("a:\n\tb: 1", "line 2"),
        ("a: 1\nb: 2\na: 3", "line 3: a is already set on line 1"),
        ("a: 1\nb: !!python/name:os.getcwd", "line 2: could not determine a constructor"),
        ("a: !!int one", "line 1: this value is not a valid int"),
        ("a: &a [*a]", "contains itself"),
        ("[" * 5000, "nested more than 64"),
        (LAUGHS, "more than 1,000,000 values"),
        (CHAIN, "more than 64 deep"),
        ("#" * 2**20 + "\n", "at most 1,048,576 bytes"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_file_and_cause(load, text, message):
    with pytest.raises(ValueError, match=rf"file\.yaml.*{message}"):
        load(text)


def test_another_encoding_is_refused_with_the_fix(load):
    with pytest.raises(ValueError, match="save the file as UTF-8"):
        load("a: 1  # 配置", "gbk")
