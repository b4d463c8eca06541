flat in float body;
out vec4 result;

void main() {
    result = vec4(body + 1.0);
}
