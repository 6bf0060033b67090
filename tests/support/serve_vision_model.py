"""Serves a vision-language model on loopback as OpenAI's chat API. It runs in an environment that has torch.

`transformers serve` cuts each image into 17 tiles, which takes a minute a call on one core. Here an image is one tile,
and is encoded once however often it is sent.
"""

import base64
import hashlib
import io
import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

REPOSITORY, PORT = sys.argv[1], int(sys.argv[2])

torch.set_num_threads(1)
processor = AutoProcessor.from_pretrained(REPOSITORY, do_image_splitting=False, size={"longest_edge": 512})
model = AutoModelForImageTextToText.from_pretrained(REPOSITORY, dtype=torch.float32).eval()
encode, encoded = model.model.vision_model.forward, {}


def encode_once(pixel_values, **options):
    key = hashlib.sha256(pixel_values.numpy().tobytes()).digest()
    if key not in encoded:
        encoded[key] = encode(pixel_values, **options)
    return encoded[key]


model.model.vision_model.forward = encode_once


def complete(request):
    content = request["messages"][-1]["content"]
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    images = [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB") for url in urls]
    # The model was trained with its images before the text.
    turn = [{"type": "image"} for _ in images] + [part for part in parts if part["type"] == "text"]
    prompt = processor.apply_chat_template([{"role": "user", "content": turn}], add_generation_prompt=True)
    inputs = processor(text=prompt, images=images or None, return_tensors="pt")
    asked = inputs["input_ids"].shape[1]
    with torch.inference_mode():
        tokens = model.generate(**inputs, do_sample=False, max_new_tokens=request["max_tokens"])[0, asked:]
    message = {"role": "assistant", "content": processor.decode(tokens, skip_special_tokens=True).strip()}
    choice = {"message": message, "finish_reason": "length" if len(tokens) == request["max_tokens"] else "stop"}
    usage = {"prompt_tokens": asked, "completion_tokens": len(tokens)}
    return {"model": request["model"], "choices": [choice], "usage": usage}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.dumps(complete(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


HTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
