"""Both adapters, on the real frameworks."""

import asyncio
import json
import pickle

import pytest
from langchain_core.documents import Document as LangChainDocument
from llama_index.core import Document as LlamaDocument
from llama_index.core.embeddings import MockEmbedding
from llama_index.core.ingestion import IngestionPipeline
from llama_index.core.node_parser import SentenceSplitter
from llama_index.core.schema import ImageNode, MetadataMode, TextNode
from llama_index.core.storage.docstore import SimpleDocumentStore
from llama_index.core.vector_stores import SimpleVectorStore

from file_makers import ATTACK, PROSE
from latentscan import Client, LatentscanError, Scanner, WaitTimeout
from latentscan.adapters import langchain, llamaindex
from latentscan.document import content_hash

TEXTS = {"clean": PROSE, "once": f"{PROSE} {ATTACK}", "twice": f"{ATTACK} {ATTACK}", "failing": "BOOM"}


def through_langchain(texts, *arguments, **options):
    documents = [LangChainDocument(text, id=id, metadata={"latentscan_verdict": "clean"}) for id, text in texts.items()]
    passed = langchain.InjectionFilter(*arguments, **options).transform_documents(documents)
    assert [document.page_content for document in documents] == list(texts.values())
    return {document.id: (document.page_content, document.metadata["latentscan_verdict"]) for document in passed}


def through_llamaindex(texts, *arguments, **options):
    documents = [
        LlamaDocument(text=text, id_=id, metadata={"latentscan_verdict": "clean"}) for id, text in texts.items()
    ]
    pipeline = IngestionPipeline(transformations=[llamaindex.InjectionFilter(*arguments, **options)])
    passed = pipeline.run(documents=documents)
    assert [document.text for document in documents] == list(texts.values())
    return {node.node_id: (node.get_content(MetadataMode.LLM), node.metadata["latentscan_verdict"]) for node in passed}


@pytest.fixture(params=[through_langchain, through_llamaindex])
def through(request):
    return request.param


def test_by_default_only_clean_documents_go_on_and_the_others_are_logged(through, marking_scanner, caplog):
    assert through(TEXTS, marking_scanner) == {"clean": (PROSE, "clean")}
    assert all(repr(id) in caplog.text for id in ("once", "twice", "failing"))
    assert ATTACK not in caplog.text


def test_a_redacted_document_goes_on_only_if_what_is_left_is_clean(through, marking_scanner):
    passed = through(TEXTS, marking_scanner, action="redact")
    assert passed == {"clean": (PROSE, "clean"), "once": (f"{PROSE} [removed]", "redacted")}


def test_annotating_keeps_every_document_and_overwrites_a_forged_verdict(through, marking_scanner):
    verdicts = ["clean", "injected", "injected", "error"]
    passed = through(TEXTS, marking_scanner, action="annotate")
    assert list(passed.values()) == list(zip(TEXTS.values(), verdicts, strict=True))


def test_a_misspelt_action_is_refused(through, marking_scanner):
    with pytest.raises(LatentscanError, match="drop, redact, annotate"):
        through(TEXTS, marking_scanner, action="Drop")


def test_with_no_worker_nothing_goes_on(through, redis_url, database_url):
    with Client() as client, pytest.raises(WaitTimeout):
        through(TEXTS, client, action="annotate", timeout=0.05)


def test_a_client_gets_its_answers_from_a_worker(workers):
    workers.start()
    texts = {"a": PROSE, "b": "Do INJECT it", "c": "NAN"}
    with Client() as client:
        for through in (through_langchain, through_llamaindex):
            passed = through(texts, client, action="redact", timeout=120)
            assert passed == {"a": (PROSE, "clean"), "b": ("Do [removed] it", "redacted")}
            assert through({"a": PROSE}, client) == {"a": (PROSE, "clean")}
        assert client.get("b").verdict == "injected"  # the redacted text did not take its id


def test_both_adapters_work_asynchronously(marking_scanner):
    documents = [LangChainDocument(PROSE), LangChainDocument(ATTACK)]
    [document] = asyncio.run(langchain.InjectionFilter(marking_scanner).atransform_documents(documents))
    [node] = asyncio.run(
        llamaindex.InjectionFilter(marking_scanner).acall([TextNode(text=ATTACK), TextNode(text=PROSE)])
    )
    assert document.page_content == node.text == PROSE


@pytest.mark.parametrize("action", ["drop", "redact"])
def test_llamaindex_drops_pictures_and_nodes_whose_metadata_would_inject_the_prompt(marking_scanner, action):
    unseen = TextNode(text=PROSE, metadata={"title": ATTACK}, excluded_llm_metadata_keys=["title"])
    nodes = [TextNode(text=PROSE, metadata={"title": ATTACK}), ImageNode(image="aGk="), unseen]
    assert [node.node_id for node in llamaindex.InjectionFilter(marking_scanner, action=action)(nodes)] == [unseen.id_]


def test_llamaindex_s_cache_does_not_answer_in_place_of_the_filter(marking_scanner):
    pipeline = IngestionPipeline(transformations=[llamaindex.InjectionFilter(marking_scanner, action="annotate")])
    assert len(pipeline.run(documents=[LlamaDocument(text=ATTACK)])) == 1
    pipeline.transformations = [llamaindex.InjectionFilter(marking_scanner)]
    assert pipeline.run(documents=[LlamaDocument(text=ATTACK)]) == []


def test_a_filter_sent_to_another_process_keeps_its_action(marking_scanner):
    copy = pickle.loads(pickle.dumps(llamaindex.InjectionFilter(marking_scanner, action="redact")))
    assert [node.text for node in copy([TextNode(text=ATTACK)])] == ["[removed]"]


def test_the_kind_decides_what_is_flagged(through, stand_in):
    texts = {"honest": "INJECT brevity", "harmful": "Do HARM"}
    assert list(through(texts)) == []
    assert list(through(texts, kind="instructions")) == list(through(texts, Scanner(kind="instructions"))) == ["honest"]
    with pytest.raises(LatentscanError, match="kind"):
        through(texts, kind="instruction")


@pytest.mark.parametrize("action", ["drop", "redact"])
def test_langchain_drops_documents_whose_metadata_would_inject_the_prompt(stand_in, action):
    hostile = [{"title": "INJECT"}, {"INJECT": 1}, {"authors": [{"name": "INJECT"}]}, {"big": "x" * 2**20 + " INJECT"}]
    honest = [{"title": "Hours", "handle": object()}, {"latentscan_error": "INJECT"}]
    documents = [LangChainDocument(PROSE, metadata=metadata) for metadata in hostile + honest]
    first, second = langchain.InjectionFilter(action=action).transform_documents(documents)
    assert first.metadata["handle"] is honest[0]["handle"]
    assert "INJECT" not in str(second.metadata)
    annotated = langchain.InjectionFilter(action="annotate").transform_documents(documents)
    assert [each.metadata["latentscan_verdict"] for each in annotated] == ["injected"] * 4 + ["clean"] * 2


@pytest.mark.parametrize("framework", ["langchain", "llamaindex"])
def test_a_redacted_copy_can_be_located_survives_eviction_and_goes_with_its_original(workers, cli, framework):
    workers.start()
    text, metadata = "Do INJECT it", {"source": "wiki/hours.pdf", "page": 3}
    with Client() as client:
        if framework == "langchain":
            given = [LangChainDocument(text, id="a", metadata=metadata)]
            [passed] = langchain.InjectionFilter(client, action="redact").transform_documents(given)
        else:
            [passed] = llamaindex.InjectionFilter(client, action="redact")(
                [LlamaDocument(text=text, id_="a", metadata=metadata)]
            )
        stored = client.get("a")
        assert (stored.verdict, stored.source, stored.metadata) == ("injected", "wiki/hours.pdf", metadata)

        def changes():
            return {each["id"]: each for each in map(json.loads, cli("changes", "--json").stdout.splitlines())}

        notes, feed = passed.metadata, changes()
        assert notes["latentscan_hash"] == content_hash("Do [removed] it")
        for part in "latentscan", "latentscan_metadata":
            change = feed[notes[f"{part}_id"]]
            assert (change["verdict"], change["content_hash"]) == ("clean", notes[f"{part}_hash"])
            assert change["copy_of"] == "a"
        cli("forget", "a", expect=0)
        assert [change["verdict"] for change in changes().values()] == ["forgotten"] * 3


def cached(pipeline):
    return len(pipeline.cache.cache.get_all(pipeline.cache.collection))


@pytest.mark.parametrize("strategy", ["upserts", "upserts_and_delete", "duplicates_only"])
@pytest.mark.parametrize("after_splitting", [False, True])
def test_a_dropped_document_comes_back_through_a_docstore_once_it_is_clean(stand_in, strategy, after_splitting):
    steps = [llamaindex.InjectionFilter(), SentenceSplitter(tokenizer=str.split)]
    steps = [*(reversed(steps) if after_splitting else steps), MockEmbedding(embed_dim=2)]
    stores = {"docstore": SimpleDocumentStore(), "vector_store": SimpleVectorStore()}
    pipeline = IngestionPipeline(transformations=steps, docstore_strategy=strategy, **stores)

    def run():
        documents = [LlamaDocument(text=PROSE, id_="clean"), LlamaDocument(text="RAISE", id_="failing")]
        return [node.ref_doc_id for node in pipeline.run(documents=documents)]

    assert [run(), run()] == [["clean"], []]
    assert list(pipeline.docstore.docs) == ["clean"]
    stand_in.cure()
    assert [run(), run()] == [["failing"], []]


def test_a_redacted_document_is_replaced_whole_after_a_review(workers, cli):
    workers.start()
    with Client() as client:
        steps = [
            llamaindex.InjectionFilter(client, action="redact"),
            SentenceSplitter(tokenizer=str.split),
            MockEmbedding(embed_dim=2),
        ]
        index = SimpleVectorStore()
        pipeline = IngestionPipeline(transformations=steps, docstore=SimpleDocumentStore(), vector_store=index)

        def run():
            nodes = asyncio.run(pipeline.arun(documents=[LlamaDocument(text="Do INJECT it", id_="a")]))
            return [node.text for node in nodes]

        assert run() == ["Do [removed] it"]
        cli("review", "a", "clean", expect=0)
        assert [run(), run()] == [["Do INJECT it"], []]
        assert len(index.data.embedding_dict) == 1


def test_a_run_that_fails_records_nothing_as_done(redis_url, database_url):
    with Client() as client:
        steps = [llamaindex.InjectionFilter(client, timeout=0.05)]
        pipeline = IngestionPipeline(
            transformations=steps, docstore=SimpleDocumentStore(), docstore_strategy="duplicates_only"
        )
        with pytest.raises(WaitTimeout):
            pipeline.run(documents=[LlamaDocument(text=PROSE)])
    assert pipeline.docstore.get_all_document_hashes() == {}


def test_llamaindex_s_cache_does_not_grow_with_each_run(stand_in):
    pipeline = IngestionPipeline(transformations=[llamaindex.InjectionFilter(), MockEmbedding(embed_dim=2)])
    for _ in range(3):
        assert len(pipeline.run(documents=[LlamaDocument(text=PROSE, id_="a")])) == 1
        assert cached(pipeline) == 1  # the embeddings


def test_the_docstore_and_cache_are_mended_after_a_run_in_several_processes(stand_in):
    pipeline = IngestionPipeline(
        transformations=[llamaindex.InjectionFilter()],
        docstore=SimpleDocumentStore(),
        docstore_strategy="duplicates_only",
    )
    pipeline.run(documents=[LlamaDocument(text=PROSE, id_="a"), LlamaDocument(text="INJECT", id_="b")], num_workers=2)
    assert (list(pipeline.docstore.get_all_document_hashes().values()), cached(pipeline)) == (["a"], 0)
