uniform float opacity;
uniform vec3 eye;
uniform bool capped;

in vec3 point, normal, front;
out vec4 result;

void main() {
    if (capped && dot(normal, eye - point) < 0.0) discard;  // it would show through the face of a cut
    bool is_dark = dot(front, vec3(0.21, 0.72, 0.07)) < 0.03;
    result = vec4(is_dark ? front + 0.2 : 0.08 * front, 1.0) * opacity;
}
