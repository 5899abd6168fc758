"""google-genai, which runs the tools itself. Usage: with_gemini.py [stream]"""

import sys

from file_tools import QUESTION, grep, read_file
from google import genai

client = genai.Client()
chat = client.chats.create(model="scripted", config={"tools": [grep, read_file]})
replies = chat.send_message_stream(QUESTION) if "stream" in sys.argv else [chat.send_message(QUESTION)]
print("".join(part.text or "" for reply in replies for part in reply.parts or ()))
