"""An Inspect evaluation with its mock model. It never imports hutch: Inspect must find it."""

import json

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, python, text_editor
from inspect_ai.util import sandbox

CALLS = [
    ("text_editor", {"command": "create", "path": "/workspace/zero", "file_text": "0\n"}),
    ("bash", {"command": "cat number offset zero > both && cat both"}),
    ("python", {"code": "print(sum(map(int, open('both'))), file=open('answer', 'a'))"}),
]


def reply(messages, *_):
    done = sum(message.role == "tool" for message in messages)
    if done < len(CALLS):
        output = ModelOutput.for_tool_call("mockllm", *CALLS[done])
    else:
        output = ModelOutput.from_content("mockllm", "done")
    output.usage = ModelUsage()  # or Inspect would download a tokenizer to count with
    return output


@scorer(metrics=[accuracy()])
def answer_file():
    async def score(state, target):
        return Score(value=await sandbox().read_file("answer") == f"{target.text}\n")

    return score


samples = [
    Sample("add", target=str(n + 100), files={"number": f"{n}\n"}, setup="echo 100 > offset")
    for n in range(2)
]
task = Task(
    dataset=samples,
    solver=[use_tools(bash(), python(), text_editor()), generate()],
    scorer=answer_file(),
    sandbox="hutch",
)
[log] = eval(task, model=get_model("mockllm/model", custom_outputs=reply), display="none")
assert log.status == "success", log.error
seen = [
    [each.text for each in sample.messages if each.role == "tool"][1:] for sample in log.samples
]
print(json.dumps({"accuracy": log.results.scores[0].metrics["accuracy"].value, "seen": seen}))
