"""Search by meaning, with the real default model, and search by question on XQuAD."""

import shutil
import sqlite3
import sys
from contextlib import closing

import pytest

from benchmarks import search_questions
from crawler.analysis.search import model, vectors
from crawler.analysis.search.database import EMBEDDINGS
from crawler.api import OpicError, open_store
from crawler.cli import main
from crawler.store.store import Store
from tests.cli.stores import A, build, page

TEXTS = {
    "vet": "Puppies need their first vaccinations when they are eight weeks old.",
    "bread": "Knead the dough, let it rise overnight, and bake it in a hot oven.",
    "tides": "High water follows the moon, and comes about an hour later each day.",
}


def html(name, more=""):
    sections = f"<h2 id=a>One</h2><p>{TEXTS[name]}</p><h2 id=b>Two</h2><p>Ask us. {more}"
    return f"<title>Notes</title><main>{sections}</main>".encode()


@pytest.fixture(scope="module")
def loaded():
    try:
        return model.load(model.DEFAULT)
    except OpicError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def crawled(tmp_path_factory):
    answers = {f"{A}/{name}": page(html(name), [f"{A}/tides"]) for name in TEXTS}
    directory = build(tmp_path_factory.mktemp("semantic") / "store", list(answers), answers)
    assert names(directory, "moon", semantic=False) == ["tides"]
    return directory


@pytest.fixture
def store(crawled, tmp_path):
    return shutil.copytree(crawled, tmp_path / "copy")


@pytest.fixture
def embedded(loaded, monkeypatch):
    """The texts that the model is given as passages."""
    texts, of_passage = [], model.Model.of_passage
    monkeypatch.setattr(
        model.Model, "of_passage", lambda self, text: texts.append(text) or of_passage(self, text)
    )
    return texts


def names(directory, question, semantic=True, **more):
    with open_store(directory) as reader:
        return [hit.url.rpartition("/")[2] for hit in reader.search(question, semantic=semantic, **more)]


def vector_count(store):
    return len(vectors.similarities(store, model.load(model.DEFAULT), "").cosines)


def test_a_page_is_found_by_its_meaning_alone(store, embedded):
    assert names(store, "young dog shots", semantic=False) == []
    assert not (store / EMBEDDINGS.name).exists()
    with open_store(store) as reader:
        hit = reader.search("young dog shots", semantic=True)[0]
    assert (hit.url, hit.anchor) == (f"{A}/vet", "a")
    assert names(store, "the loaf recipe")[0] == names(store, "an easy loaf recipe")[0] == "bread"
    assert names(store, 'young dog "hot oven"') == ["bread"]
    assert "vet" not in names(store, "young dog -puppies")


def test_only_changed_passages_are_embedded_again(store, embedded):
    names(store, "dog")
    embedded.clear()
    with Store(store, write=True) as writer:
        writer.contents.put_body(
            writer.pages[writer.index.find(f"{A}/bread")], html("bread", "We also mend bicycles.")
        )
    assert main(["--store", str(store), "verify", "--repair"]) == 0
    assert names(store, "bike repair")[0] == "bread"
    assert embedded == ["Notes\nTwo\nAsk us. We also mend bicycles."]


def test_the_most_valuable_page_comes_first_and_an_interruption_loses_no_batch(
    store, loaded, embedded, monkeypatch
):
    def interrupt(step, done, total):
        if done:
            raise KeyboardInterrupt

    monkeypatch.setattr(vectors, "_BATCH_PASSAGES", 1)
    with pytest.raises(KeyboardInterrupt):
        vectors.update(store, loaded, interrupt)
    assert TEXTS["tides"] in embedded[0] and vector_count(store) == 2
    embedded.clear()
    assert names(store, "young dog shots")[0] == "vet"
    assert len(embedded) == 4 and vector_count(store) == 6


def test_a_time_limit_answers_with_what_is_embedded(store, loaded, capsys, caplog):
    assert main(["--store", str(store), "search", "--semantic", "--max-time", "0s", "moon"]) == 0
    output = "".join(capsys.readouterr())
    assert f"{A}/tides" in output and "3 pages not embedded yet" in output + caplog.text


def test_upkeep(store, embedded, tmp_path, capsys):
    def opic(*words):
        return main(["--store", str(store), *map(str, words)])

    names(store, "dog")
    assert opic("delete", f"{A}/vet") == opic("compact") == opic("backup", tmp_path / "backup") == 0
    assert vector_count(store) == vector_count(tmp_path / "backup") == 4
    with closing(sqlite3.connect(store / EMBEDDINGS.name)) as db, db:
        db.execute("UPDATE batches SET vectors = substr(vectors, 2)")
    assert opic("verify") == 1 and EMBEDDINGS.name in capsys.readouterr().out
    assert names(store, "loaf recipe") == ["bread", "tides"]
    assert opic("verify") == 0


def test_a_model_in_a_folder_is_remembered(store, embedded, tmp_path):
    names(store, "dog")
    folder, cached = tmp_path / "model", model._downloaded(model.DEFAULT)
    (folder / "1_Pooling").mkdir(parents=True)
    (folder / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    (folder / "tokenizer.json").symlink_to(cached / "tokenizer.json")
    with pytest.raises(OpicError, match=r"needs tokenizer\.json, and onnx/model\.onnx or model\.onnx"):
        names(store, "dog", model=folder)
    (folder / "model.onnx").write_text("no model")
    with pytest.raises(OpicError, match="cannot load the model"):
        names(store, "dog", model=folder)
    assert vector_count(store) == 6
    (folder / "model.onnx").unlink()
    (folder / "model.onnx").symlink_to(cached / "onnx/model.onnx")
    embedded.clear()
    assert names(store, "young dog shots", model=folder)[0] == names(store, "young dog shots")[0] == "vet"
    assert len(embedded) == 4 and vectors.model_name(store) == str(folder)


def test_the_hub_is_asked_only_for_a_missing_model(store, loaded, opic, serve):
    hub = serve()
    options = {"store": store, "env": {"HF_ENDPOINT": hub.url}}
    assert f"{A}/vet" in opic.run("search", "--semantic", "dog", "-n1", **options).stdout
    assert not hub.log
    failed = opic.run("search", "--model", "nobody/nothing", "dog", check=False, **options)
    assert hub.log and "nobody/nothing is no folder, and no ONNX model" in failed.stderr
    assert "Traceback" not in failed.stderr


def test_without_the_extra(store, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(OpicError, match=r"pip install 'opic-crawler\[semantic\]'"):
        names(store, "dog", model="some/model")
    assert names(store, "moon", semantic=False) == ["tides"]


@pytest.mark.parametrize("language", search_questions.LANGUAGES)
def test_judged_questions_find_their_paragraphs(test_data, tmp_path, language):
    paragraphs, questions = (
        search_questions.read(test_data / "questions", language, part) for part in ("pages", "questions")
    )
    sections = "".join(f"<h2 id={one['id']}>{one['title']}</h2><p>{one['text']}" for one in paragraphs[::4])
    answers = {f"{A}/": page(f"<meta charset=utf-8><main>{sections}</main>".encode())}
    asked = [one for one in questions if int(one["relevant"][0]) % 4 == 0][::5]
    assert search_questions.right_passages(build(tmp_path, list(answers), answers), asked) > 0.9
