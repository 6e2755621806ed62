"""Conversations with a scripted model, in each provider's form of history and answer."""

import json
from itertools import count

import httpx2

from support.servers import DONE, chat_chunk, sse

USAGE = {"input_tokens": 10, "output_tokens": 1}
_ids = count(1000)


class Chat:
    """OpenAI's Chat Completions. `ask` gives a request, and the reply that the model is to give."""

    path, key = "/v1/chat/completions", "messages"

    def __init__(self, model="gpt-4o", **parameters):
        self.parameters, self.history = {"model": model, "stream": True, **parameters}, []
        self.calls = []

    def say(self, text):
        self.history.append({"role": "user", "content": text})
        return self

    def ask(self, *tasks):
        """The model calls the tool `delegate` for each task, or else answers."""
        body = self.parameters | {self.key: list(self.history)}
        self.calls = [(self.new_id(at), {"task": task}) for at, task in enumerate(tasks)]
        return self.path, body, self.answer()

    def new_id(self, at):
        return f"call_{next(_ids)}"

    def answer(self):
        calls = [
            {
                "index": at,
                "id": id_,
                "function": {"name": "delegate", "arguments": json.dumps(args)},
            }
            for at, (id_, args) in enumerate(self.calls)
        ]
        said = {"tool_calls": calls} if calls else {"content": "ok"}
        self.history.append({"role": "assistant", **said})
        usage = {"prompt_tokens": 10, "completion_tokens": 1}
        about = {"id": f"chatcmpl-{next(_ids)}", "model": self.parameters["model"]}
        return (
            chat_chunk(delta=said, **about) + chat_chunk(None, "stop", usage=usage, **about) + DONE
        )

    def give_results(self, text="done"):
        self.history += [
            {"role": "tool", "tool_call_id": id_, "content": text} for id_, _ in self.calls
        ]
        return self


class NumberedChat(Chat):
    """A server whose tool calls' ids start again in each answer."""

    def new_id(self, at):
        return f"call_{at}"


class Messages(Chat):
    path = "/v1/messages"

    def answer(self):
        blocks = [
            {"type": "tool_use", "id": id_, "name": "delegate", "input": args}
            for id_, args in self.calls
        ] or [{"type": "text", "text": "ok"}]
        # Clients move their cache's marker, and change a message's form, between calls.
        self.history = [
            each | {"content": [{"type": "text", "text": each["content"]}]}
            if isinstance(each["content"], str)
            else each
            for each in self.history
        ]
        self.history.append({"role": "assistant", "content": blocks})
        message = {"id": f"msg_{next(_ids)}", "model": self.parameters["model"], "usage": USAGE}
        start = {"type": "message_start", "message": message | {"content": blocks}}
        return sse(start) + sse({"type": "message_stop"})

    def give_results(self, text="done"):
        results = [
            {"type": "tool_result", "tool_use_id": id_, "content": text} for id_, _ in self.calls
        ]
        self.history.append({"role": "user", "content": results})
        return self


class Responses(Chat):
    """The provider keeps the history."""

    path, key = "/v1/responses", "input"

    def answer(self):
        output = [
            {
                "type": "function_call",
                "call_id": id_,
                "name": "delegate",
                "arguments": json.dumps(a),
            }
            for id_, a in self.calls
        ] or [{"type": "message", "content": [{"type": "output_text", "text": "ok"}]}]
        response = {"id": f"resp_{next(_ids)}", "model": self.parameters["model"], "usage": USAGE}
        self.history = []
        self.parameters = self.parameters | {"previous_response_id": response["id"]}
        done = response | {"status": "completed", "output": output}
        return sse({"type": "response.completed", "response": done})

    def give_results(self, text="done"):
        self.history += [
            {"type": "function_call_output", "call_id": id_, "output": text}
            for id_, _ in self.calls
        ]
        return self


class Gemini(Chat):
    """Its tool calls have no ids."""

    path, key = "/v1beta/models/gemini-2.5-flash:streamGenerateContent?alt=sse", "contents"

    def say(self, text):
        self.history.append({"role": "user", "parts": [{"text": text}]})
        return self

    def answer(self):
        parts = [{"functionCall": {"name": "delegate", "args": args}} for _, args in self.calls]
        self.history.append({"role": "model", "parts": parts or [{"text": "ok"}]})
        usage = {"promptTokenCount": 10, "candidatesTokenCount": 1}
        candidate = {"content": self.history[-1], "finishReason": "STOP"}
        return sse({"candidates": [candidate], "usageMetadata": usage})

    def give_results(self, text="done"):
        result = {"functionResponse": {"name": "delegate", "response": {"text": text}}}
        self.history.append({"role": "user", "parts": [result] * len(self.calls)})
        return self


FORMS = (Chat, NumberedChat, Messages, Responses, Gemini)


def scripted(request):
    """A transport's handler, which gives each request the reply that it came with."""
    status, content_type, content = request.extensions["reply"]
    return httpx2.Response(status, headers={"content-type": content_type}, content=content)


def client_of(kind):
    return kind(transport=httpx2.MockTransport(scripted), base_url="http://127.0.0.1:9")


def send(client, path, body, reply, label="", status=200):
    """`reply` is SSE bytes, or a whole body. `label` is stored as a header, and is no evidence."""
    is_sse = isinstance(reply, bytes) and status == 200
    content = reply if is_sse else json.dumps(reply if status == 200 else {}).encode()
    extensions = {"reply": (status, "text/event-stream" if is_sse else "application/json", content)}
    return client.post(path, json=body, headers={"x-request-id": label}, extensions=extensions)
