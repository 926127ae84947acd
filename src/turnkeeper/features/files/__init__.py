"""Files in and out: `send_file`, `/v1/files`, and the sweep of blobs that nothing keeps."""
