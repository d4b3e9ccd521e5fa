"""A scripted model on 127.0.0.1 that speaks Anthropic's Messages API and OpenAI's Responses API.

Each request that offers tools takes the next step of the script, and the last step repeats:
{"shell": COMMAND}, {"text": ANSWER} or {"status": 529}.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS = 700
OUTPUT_TOKENS = 30
ERRORS = {401: ("authentication_error", "Invalid API key"), 529: ("overloaded_error", "Overloaded")}


def messages_events(step, request, serial):
    if "shell" in step:
        block = {"type": "tool_use", "id": f"toolu_{serial}", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": step["shell"]})}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": step["text"]}
    message = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "model": request["model"], "content": []}
    ending = {"stop_reason": "tool_use" if "shell" in step else "end_turn"}
    yield "message_start", {"message": message | {"usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 0}}}
    yield "content_block_start", {"index": 0, "content_block": block}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    yield "message_delta", {"delta": ending, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield "message_stop", {}


def responses_events(step, request, serial):
    if "shell" in step:
        arguments = json.dumps({"cmd": step["shell"], "login": False, "yield_time_ms": 30_000})
        item = {"type": "function_call", "call_id": f"call_{serial}", "name": "exec_command", "arguments": arguments}
    else:
        content = [{"type": "output_text", "text": step["text"]}]
        item = {"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": content}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}
    yield "response.created", {"response": {"id": f"resp_{serial}"}}
    yield "response.output_item.done", {"output_index": 0, "item": item}
    yield "response.completed", {"response": {"id": f"resp_{serial}", "usage": usage}}


class MockModel(ThreadingHTTPServer):
    def __init__(self, script, port):
        super().__init__(("127.0.0.1", port), _Handler)
        self.script = script
        self.requests = []
        self._lock = threading.Lock()

    def next_step(self, request):
        # Requests for a title and the like offer no tools. Codex lists its tools among the input.
        if not any(holder.get("tools") for holder in (request, *request.get("input", ()))):
            return {"text": "A title"}, "aside"
        with self._lock:
            self.requests.append(request)
            return self.script[min(len(self.requests), len(self.script)) - 1], len(self.requests)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        api = {"/v1/messages": messages_events, "/v1/responses": responses_events}.get(self.path.partition("?")[0])
        if not api:
            return self.send_error(404)
        step, serial = self.server.next_step(request)
        if "status" in step:
            kind, message = ERRORS[step["status"]]
            body = json.dumps({"type": "error", "error": {"type": kind, "message": message}})
            return self._send(step["status"], "application/json", body)
        events = api(step, request, serial)
        body = "".join(f"event: {name}\ndata: {json.dumps({'type': name, **fields})}\n\n" for name, fields in events)
        return self._send(200, "text/event-stream", body)

    def _send(self, status, content_type, body):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
